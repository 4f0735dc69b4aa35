"""`streamdiar correct` on a state folder that no daemon holds."""

import json
from collections import Counter
from dataclasses import replace
from itertools import accumulate, count

import pytest
from desk import Desk
from histories import ORIGIN, entry, merged, named, turn, write
from hypothesis import given
from hypothesis import strategies as st

from streamdiar.events import TurnRetracted, from_wire
from streamdiar.store.journal import read_journal
from streamdiar.store.reassigning import reassigned

WHY = ("--why", "heard it")


@pytest.fixture
def desk(tmp_path):
    turns = [("t1", "a", 0, 10), ("t2", "b", 10, 20), ("t3", "a", 19, 30), ("t4", "c", 30, 35)]
    news = entry(*(turn(*each) for each in turns))
    talk = entry(turn("t9", "z", 0, 5), stream="talk")
    write(tmp_path / "state", news, talk, people=[("p1", "One"), ("p2", "Two")])
    return Desk(tmp_path / "state")


def labels(desk):
    """The turns of `news`, each with its person, or else its speaker; `?` is a fresh one."""
    with read_journal(desk.state) as journal:
        turns, people = journal.turns_between("news", 0, 100), journal.identities()
    assert all(each.start_utc == ORIGIN + each.start for each in turns)
    return [
        (
            each.start,
            each.end,
            people.get(each.speaker, "?" if "-" in each.speaker else each.speaker),
        )
        for each in turns
    ]


def test_a_range_in_local_time_cuts_turns_and_counts_overlap_once(desk):
    edges = ("2026-03-28T01:00:15", "2026-03-28T01:00:25", "--timezone", "Europe/Paris")
    assert desk.do("correct", "range", "news", *edges, "--to", "c", *WHY).stdout == (
        "gave 2 turns to c\n"
    )
    assert labels(desk) == [
        (0, 10, "a"),
        (10, 15, "b"),
        (15, 25, "c"),
        (25, 30, "a"),
        (30, 35, "c"),
    ]
    report = json.loads(desk.do("report", "--by", "speaker", "--format", "json").stdout)
    totals = {row["speaker"]: row["seconds"] for row in report["rows"]}
    assert totals == {"a": 15, "b": 5, "c": 15, "z": 5}


def test_a_range_can_take_one_speaker_only(desk):
    desk.do("correct", "range", "news", 5, 22, "--speaker", "b", *WHY)
    assert labels(desk) == [(0, 10, "a"), (10, 20, "?"), (19, 30, "a"), (30, 35, "c")]


def test_a_turn_that_a_crash_left_open_is_closed_where_its_stream_stopped(desk):
    write(desk.state, entry(turn("t5", "b", 35, None), at=40))
    desk.do("correct", "range", "news", 37, 99, "--to", "a", *WHY)
    assert labels(desk)[-2:] == [(35, 37, "b"), (37, 40, "a")]


def test_corrections_are_ordinary_events_and_say_who_and_why(desk):
    why = '=A1 "quoted"\n\x1b[31m'
    desk.do("correct", "reassign", "t4", "--to", "b", "--who", "night desk", "--why", why)
    exported = [from_wire(json.loads(line)) for line in desk.do("export").stdout.splitlines()]
    assert [each.seq for each in exported if each.stream == "news"] == [1, 2, 3, 4, 5]
    last = exported[-1]
    assert (last.type, last.id, last.speaker, last.at) == ("turn.revised", "t4", "b", 35)
    [row] = desk.rows("correct", "list", "--stream", "news")
    assert (row["who"], row["why"], row["details"]["from"]) == ("night desk", why, ["c"])
    assert r'=A1 "quoted"\n\x1b[31m' in desk.do("correct", "list").stdout


def test_a_name_follows_a_merge_and_goes_back_when_it_is_undone(desk):
    desk.do("people", "name", "c", "p1")
    before = labels(desk)
    desk.do("correct", "merge", "c", "a", *WHY)
    assert [label for *_, label in labels(desk)] == ["p1", "b", "p1", "p1"]
    desk.do("correct", "unmerge", "c", *WHY)
    assert labels(desk) == before
    assert "no turns left" in desk.refuses("correct", "unmerge", "c", *WHY)
    assert desk.rows("correct", "merges", "a") == []


def test_a_merge_does_not_bring_back_a_name_that_an_operator_withdrew(desk):
    write(desk.state, entry(named("a", "p1", 35), named("b", "p1", 35)))
    desk.do("people", "unname", "b")
    desk.do("correct", "merge", "b", "c", *WHY)
    for pair in ("ac", "ca"):
        assert "c is unnamed by an operator" in desk.refuses("correct", "merge", *pair, *WHY)
    desk.do("people", "name", "c", "p1")
    desk.do("correct", "merge", "c", "a", *WHY)


def test_the_clusterers_merge_is_undone_from_the_middle_of_a_chain(desk):
    write(desk.state, entry(merged("c", "b", 35), merged("b", "a", 35), named("a", "p2", 35)))
    assert [(row["speaker"], row["turns"]) for row in desk.rows("correct", "merges", "a")] == [
        ("b", 2),
        ("c", 1),
    ]
    desk.do("correct", "unmerge", "c", *WHY)
    assert [label for *_, label in labels(desk)] == ["p2", "p2", "p2", "?"]


@pytest.mark.parametrize(
    ("words", "status", "reason"),
    [
        ("reassign t7", 1, "t7: no such turn"),
        ("reassign t1 --to nobody", 1, "nobody: no such speaker"),
        ("reassign t1 --to z", 1, "z: is on talk, not news"),
        ("reassign t1 --to a", 1, "no speech there to reassign"),
        ("reassign t1 --person p9", 1, "p9: no such person"),
        ("reassign t1 --to b --person p1", 2, "not both"),
        ("range sport 0 5", 1, "sport: no such stream"),
        ("range news 50 60", 1, "no speech there to reassign"),
        ("range news 9 3", 2, "the end must come after the start"),
        ("range news 0 nan", 2, "both as seconds"),
        ("range news 0 2026-03-28T00:00:05", 2, "both as seconds"),
        ("range news 1:30 2:00", 2, "1:30: is not a time"),
        ("merge a a", 1, "one speaker already"),
        ("merge a z", 1, "a: is on news, not talk"),
        ("merge a b", 1, "a is p1 and b is p2"),
        ("unmerge a", 1, "was not merged"),
    ],
)
def test_a_refusal_gives_the_reason_and_changes_nothing(desk, words, status, reason):
    write(desk.state, entry(named("a", "p1", 35), named("b", "p2", 35)))
    before = desk.do("export").stdout
    assert reason in desk.refuses("correct", *words.split(), *WHY, status=status)
    assert (desk.do("export").stdout, desk.rows("correct", "list")) == (before, [])


edges = st.lists(st.integers(1, 6), max_size=8).map(lambda steps: [*accumulate(steps)])


@given(st.fixed_dictionaries(dict.fromkeys("abc", edges)), st.integers(0, 30), st.integers(1, 20))
def test_reassigning_moves_each_second_in_the_range_and_no_other(spoken, start, length):
    def seconds(turns):
        return Counter((t.speaker, s) for t in turns for s in range(int(t.start), int(t.end)))

    end = start + length
    turns = [
        replace(turn(f"{speaker}{first}", speaker, first, last), start_utc=ORIGIN + first)
        for speaker, times in spoken.items()
        for first, last in zip(times[::2], times[1::2], strict=False)
    ]
    view = {each.id: each for each in turns}
    reached = [each for each in turns if each.start < end and each.end > start]
    for event in reassigned(reached, start, end, "a", map(str, count())):
        if isinstance(event, TurnRetracted):
            del view[event.id]
        else:
            assert event.start_utc == ORIGIN + event.start
            view[event.id] = event
    expected = {("a" if start <= at < end else speaker, at) for speaker, at in seconds(turns)}
    assert seconds(view.values()) == Counter(expected)
