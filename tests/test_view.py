from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st
from publisher import turn

from streamdiar import events
from streamdiar.view import StreamView

NAME = st.sampled_from("abc")
SPAN = {"start": st.integers(0, 5), "end": st.none() | st.integers(5, 9)}
ALARM = st.sampled_from(["dead_air", "storage"])
ANY_EVENT = st.one_of(
    st.builds(events.TurnRevised, id=NAME, speaker=NAME, **SPAN),
    st.builds(events.TurnRetracted, id=NAME),
    st.builds(events.SpeakerMerged, speaker=NAME, into=NAME),
    st.builds(events.SpeakerIdentified, speaker=NAME, person=st.none() | NAME),
    st.builds(events.Content, id=NAME, **SPAN),
    st.builds(events.AlarmRaised, kind=ALARM, start=st.just(0)),
    st.builds(events.AlarmCleared, kind=ALARM, start=st.just(0), end=st.just(1)),
)


def numbered(*story, run="r"):
    return [replace(event, at=10 + n, run=run, seq=n) for n, event in enumerate(story, 1)]


def view_of(story, seconds=3600):
    view = StreamView(seconds)
    for event in story:
        view.apply(event)
    return view


def contents(view):
    return view.turns(), view.speaking(), view.people, view.alarms, view.spans(), view.content


def test_names_content_and_alarms_follow_the_events():
    view = view_of(
        numbered(
            events.SpeakerIdentified(at=0, speaker="a", person="host"),
            events.SpeakerIdentified(at=0, speaker="b", person="guest"),
            events.SpeakerIdentified(at=0, speaker="c", person="caller"),
            events.SpeakerIdentified(at=0, speaker="b", person=None),
            events.SpeakerMerged(at=0, speaker="c", into="a"),
            events.Content(at=0, id="1", kind="music", start=0),
            events.Content(at=0, id="1", kind="music", start=0, end=4),
            events.Content(at=0, id="2", kind="speech", start=4),
            events.AlarmRaised(at=0, kind="dead_air", start=1),
            events.AlarmRaised(at=0, kind="storage", start=1),
            events.AlarmCleared(at=0, kind="dead_air", start=1, end=2),
        )
    )
    assert (view.people, view.content, list(view.alarms)) == ({"a": "host"}, "speech", ["storage"])
    assert [span.end for span in view.spans()] == [4, None]


@given(st.lists(ANY_EVENT, min_size=1, max_size=15), st.integers(1, 15), st.integers(0, 15))
def test_a_snapshot_and_the_events_after_it_give_the_same_view(story, cut, overlap):
    story = numbered(*story)
    snapshot = view_of(story[:cut]).snapshot()
    resumed = view_of([snapshot, *story[max(0, cut - overlap) :]])
    assert contents(resumed) == contents(view_of(story))


def test_an_endless_stream_leaves_only_the_horizon_and_the_names():
    story = [events.SpeakerIdentified(at=0, speaker="ann", person="host")]
    for n in range(0, 20_000, 2):
        story += [turn(str(n), "ann", n, n + 1), events.Gap(at=n + 2, start=n, end=n, reason="")]
    view = view_of(story, seconds=100)
    assert 50 <= len(view.turn_events()) <= 82
    assert 50 <= len(view.spans()) <= 82
    assert view.people == {"ann": "host"}
