from hypothesis import given
from hypothesis import strategies as st

from streamdiar.engine.announcer import Announcer
from streamdiar.engine.ids import Ids
from streamdiar.engine.spans import Span, Timeline, joined
from streamdiar.events import TurnEnded, TurnRevised, TurnStarted
from streamdiar.turns import TurnView

SECOND = 16_000
layouts = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8), st.integers(0, 2)), max_size=8)


def spans(layout):
    return [
        Span(start * SECOND, (start + length) * SECOND, label) for start, length, label in layout
    ]


@given(st.lists(layouts, max_size=6))
def test_a_subscriber_always_holds_the_latest_labelling(labellings):
    timeline, announcer, view = Timeline(), Announcer("x", Ids("x"), Ids("x")), TurnView()
    for layout in labellings:
        for event in announcer.turns(timeline.update([], spans(layout), 0, 0), 40 * SECOND):
            view.apply(event)
        held = {(t.speaker, at) for t in view.turns() for at in range(int(t.start), int(t.end))}
        assert held == {
            (f"x-s{n}", at) for start, size, n in layout for at in range(start, start + size)
        }
        assert not timeline.update([], spans(layout), 0, 0)


def test_a_turn_keeps_its_id_from_start_through_revision_to_end():
    timeline, announcer = Timeline(), Announcer("x", Ids("x"), Ids("x"))
    states = [
        Span(0, 9, 1, open=True),
        Span(0, 19, 1, open=True),
        Span(0, 29, 2, open=True),
        Span(0, 30, 2),
    ]
    news = [e for span in states for e in announcer.turns(timeline.update([], [span], 0, 0), 40)]
    assert [type(event) for event in news] == [TurnStarted, TurnRevised, TurnEnded]
    assert len({event.id for event in news}) == 1


def test_a_short_pause_does_not_end_a_turn_and_a_long_one_does():
    result = joined([Span(0, 10, 1), Span(14, 20, 1), Span(26, 30, 1)], bridge=5)
    assert [(span.start, span.end) for span in result] == [(0, 20), (26, 30)]


def test_final_spans_are_forgotten_without_being_withdrawn():
    timeline, changes = Timeline(), []
    for n in range(200):
        final = [Span(10 * n - 10, 10 * n, (n - 1) % 2)] if n else []
        changes += timeline.update(final, [Span(10 * n, 10 * n + 10, n % 2)], 10 * n, 2)
    assert [change.before for change in changes] == [None] * 200
    assert len(timeline.published) <= 3
