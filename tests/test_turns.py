from hypothesis import given
from hypothesis import strategies as st
from processes import view_of

from streamdiar.events import (
    Snapshot,
    SpeakerMerged,
    TurnEnded,
    TurnRetracted,
    TurnRevised,
    TurnStarted,
    to_wire,
)
from streamdiar.names import distinct, safe_name
from streamdiar.turns import Turn, format_rttm


def ended(name, speaker, start, end):
    return TurnEnded(at=end, id=name, speaker=speaker, start=start, end=end)


def test_revisions_retractions_and_merges_are_applied():
    view = view_of(
        [
            ended("1", "ann", 0, 2),
            ended("2", "bob", 3, 4),
            ended("3", "cat", 5, 6),
            TurnRevised(at=7, id="1", speaker="bob", start=0, end=1),
            TurnRetracted(at=7, id="3"),
            SpeakerMerged(at=8, speaker="bob", into="dan"),
            SpeakerMerged(at=8, speaker="dan", into="eve"),
            TurnStarted(at=10, id="4", speaker="ann", start=9),
        ]
    )
    assert view.turns() == [Turn(0, 1, "eve"), Turn(3, 4, "eve"), Turn(9, 10, "ann")]
    assert view.speaking() == {"ann"}
    view.forget_before(20)
    assert view.turns() == [Turn(9, 10, "ann")]


def test_a_snapshot_replaces_the_turns():
    snapshot = Snapshot(at=9, events=[to_wire(ended("2", "bob", 3, 4))])
    view = view_of([TurnStarted(at=1, id="1", speaker="ann", start=0), snapshot])
    assert view.turns() == [Turn(3, 4, "bob")]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 30), st.integers(0, 8))))
def test_joining_covers_each_speakers_time_exactly_once(pieces):
    events = [ended(str(n), who, at, at + length) for n, (who, at, length) in enumerate(pieces)]
    turns = view_of(events).turns()
    covered = [(turn.speaker, t) for turn in turns for t in range(turn.start, turn.end)]
    spoken = {(who, t) for who, at, length in pieces for t in range(at, at + length)}
    assert sorted(covered) == sorted(spoken)
    assert all((turn.speaker, turn.end) not in spoken for turn in turns)


def test_rttm_has_ten_fields_whatever_the_recording_is_called():
    assert format_rttm("été 1", [Turn(1.5, 4, "s")]) == (
        "SPEAKER _t__1 1 1.500 2.500 <NA> <NA> s <NA> <NA>\n"
    )


def test_equal_stems_are_numbered_without_taking_anothers_name():
    assert distinct(["a", "a", "b", "a"]) == ["a", "a-2", "b", "a-3"]
    assert distinct(["a", "a", "a-2"]) == ["a", "a-3", "a-2"]
    assert safe_name("a/b c.d") == "a_b_c.d"


@given(st.lists(st.sampled_from(["a", "a-2", "a-3", "a-2-2"])))
def test_distinct_names_never_collide(names):
    assert len(set(distinct(names))) == len(names)
