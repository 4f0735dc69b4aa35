"""The clusterer on made-up voices, whose right answer is known."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamdiar.speakers import evidence
from streamdiar.speakers.clusterer import Clusterer
from streamdiar.speakers.grouping import reconsider
from streamdiar.speakers.member import Member
from streamdiar.speakers.tuning import BUILTIN

SECOND = 16_000


def piece(voice, start, seconds=6):
    random, ticks = np.random.default_rng([voice, start]), 10 * seconds
    character = np.random.default_rng(voice).normal(size=(2, 128)).astype(np.float32)
    prints = character[0] + 3 * random.standard_normal((ticks, 128), np.float32)
    banks = 4 * (character[1, :80] + random.standard_normal((10 * ticks, 80), np.float32))
    phones = random.dirichlet(np.ones(5), 10 * ticks).astype(np.float32)
    record = evidence.sealed(evidence.tick_records(prints, banks, phones, BUILTIN).sum(0), BUILTIN)
    return Member(start * SECOND, (start + seconds) * SECOND, record, 0.0, [])


def labelled(pieces, speakers):
    """A clusterer whose first labels were these."""
    clusterer = Clusterer(recent=pieces, issued=max(speakers))
    for member, speaker in zip(pieces, speakers, strict=True):
        member.speaker = speaker
        clusterer.roster.row(speaker, len(member.record))
    clusterer.recount()
    return clusterer


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20))
def test_each_voice_gets_one_id_of_its_own(voices):
    clusterer, pieces = Clusterer(), [piece(voice, 6 * n) for n, voice in enumerate(voices)]
    for member in pieces:
        clusterer.label([member], [], BUILTIN)
        clusterer.regroup(BUILTIN)
        clusterer.settle(member.end - 30 * SECOND)
    pairs = {(voice, member.speaker) for voice, member in zip(voices, pieces, strict=True)}
    assert len(pairs) == len(set(voices)) == len({member.speaker for member in pieces})


def test_two_ids_of_one_voice_merge_into_the_better_known():
    clusterer = labelled([piece(0, 6 * n) for n in range(4)], [1, 2, 2, 2])
    clusterer.settle(18 * SECOND)
    assert clusterer.regroup(BUILTIN) == [(1, 2)]
    assert clusterer.roster.ids == [2]


def test_a_scrap_is_not_left_as_a_group_when_the_piece_that_it_joined_moves_on():
    pieces = [piece(1, 0, seconds=1), piece(0, 1), piece(0, 7), piece(0, 13)]
    records, bonds = np.stack([each.record for each in pieces]), np.zeros((4, 4), np.float32)
    groups, margins = reconsider(records, bonds, np.array([0, 0, 2, 2]), 4, BUILTIN)
    assert groups.tolist() == [2, 2, 2, 2]
    assert margins[0] < 0 < margins[1:].min()


def test_a_split_leaves_the_id_with_the_voice_of_its_final_pieces():
    pieces = [piece(0, 0), piece(1, 6), piece(1, 12), piece(1, 18), piece(0, 24)]
    clusterer = labelled(list(pieces), [1] * 5)
    clusterer.settle(6 * SECOND)
    assert clusterer.regroup(BUILTIN) == []
    assert [member.speaker for member in pieces] == [1, 2, 2, 2, 1]


@given(st.lists(st.integers(1, 3), min_size=3, max_size=12), st.integers(1, 6))
def test_speakers_kept_apart_never_merge_however_alike(speakers, seconds):
    speakers = [1, 2, *speakers]
    pieces = [piece(0, 6 * n, seconds) for n in range(len(speakers))]
    clusterer = labelled(pieces, speakers)
    clusterer.settle(12 * SECOND)
    clusterer.keep_apart(2, 1)
    merged_away = {speaker for speaker, _ in clusterer.regroup(BUILTIN)}
    assert merged_away <= {3}
    assert {1, 2} <= set(clusterer.roster.ids)


def test_a_merge_hands_on_the_record_and_whom_to_keep_apart_from():
    clusterer = labelled([piece(0, 0), piece(0, 6), piece(0, 12)], [1, 2, 2])
    clusterer.settle(12 * SECOND)
    clusterer.keep_apart(1, 2)
    clusterer.merge(2, 9)
    assert clusterer.regroup(BUILTIN) == []
    assert sorted(clusterer.roster.ids) == [1, 9]


def test_two_well_known_speakers_need_more_evidence_to_merge_than_newcomers():
    def merges(well_known_seconds):
        clusterer = labelled([piece(n % 2, 6 * n) for n in range(6)], [1, 2] * 3)
        clusterer.settle(24 * SECOND)
        odds = evidence.voice_odds(*clusterer.roster.total, BUILTIN)
        tuning = replace(BUILTIN, bic_limit=1e-3, merge_odds=odds - 1, inertia=5)
        return clusterer.regroup(replace(tuning, well_known_seconds=well_known_seconds))

    assert len(merges(well_known_seconds=60)) == 1
    assert merges(well_known_seconds=10) == []


def test_the_first_words_of_a_newcomer_join_nobody_until_they_are_old():
    pieces = [piece(0, 0), piece(0, 6), piece(1, 12, seconds=1)]
    clusterer = labelled(list(pieces), [1, 1, 2])
    assert clusterer.regroup(BUILTIN, young_after=12 * SECOND) == []
    assert pieces[-1].speaker == 2
    assert clusterer.regroup(BUILTIN, young_after=13 * SECOND) == [(2, 1)]


def test_a_new_voice_that_is_joined_and_parted_again_gets_its_id_back():
    pieces = [piece(0, 0), piece(0, 6), piece(1, 12)]
    clusterer = labelled(list(pieces), [1, 1, 2])
    assert clusterer.regroup(replace(BUILTIN, merge_odds=-99, loyalty=99), young_after=0) == []
    assert [member.speaker for member in pieces] == [1, 1, 1]
    clusterer.regroup(BUILTIN, young_after=0)
    assert [member.speaker for member in pieces] == [1, 1, 2]


def test_an_emptied_id_is_merged_away_once_its_pieces_are_old_or_if_it_has_a_name():
    for named, at_once, later in ([], [], [(2, 1)]), ([2], [(2, 1)], []):
        clusterer = labelled([piece(0, 6 * n) for n in range(3)], [1, 1, 2])
        assert clusterer.regroup(BUILTIN, named, young_after=0) == at_once
        assert clusterer.regroup(BUILTIN, named, young_after=18 * SECOND) == later


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 6), st.integers(-9, 9)), max_size=25))
def test_an_id_that_was_merged_away_never_returns(turns):
    clusterer, gone = Clusterer(), set()
    for n, (voice, seconds, odds) in enumerate(turns):
        tuning = replace(BUILTIN, merge_odds=odds, newcomer_odds=odds)  # so that it wavers
        if n % 3 == 0:
            clusterer.await_voice()
        clusterer.label([piece(voice, 6 * n, seconds)], [piece(voice, 6 * n + 6, 1)], tuning)
        for speaker, into in clusterer.regroup(tuning, young_after=(6 * n - 12) * SECOND):
            assert not gone & {speaker, into}
            gone.add(speaker)
        clusterer.settle((6 * n - 30) * SECOND)
        assert not gone & {*clusterer.roster.ids, *(each.speaker for each in clusterer.revisable)}
