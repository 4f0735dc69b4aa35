import dataclasses
import json
import re
import typing
from pathlib import Path

import msgpack
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamdiar import events
from streamdiar.events import EVENT_TYPES, ProtocolError, from_wire, to_wire

PAGE = (Path(__file__).parents[1] / "docs" / "protocol.md").read_text()
SECTIONS = dict(re.findall(r"^#+ (.+)\n((?:(?!#).*\n)*)", PAGE, re.MULTILINE))
TYPE_NAMES = {int: "int", float: "float", str: "string", bool: "bool", type(None): "nil"}

ANY_EVENT = st.one_of(
    [st.builds(kind) for kind in EVENT_TYPES.values() if kind is not events.Snapshot]
).filter(
    lambda event: all(value == value for value in vars(event).values())  # no NaN
)
TURN = events.TurnEnded(at=3.0, stream="news", id="t", speaker="s", start=1.0, end=2.0)


@given(ANY_EVENT)
@example(events.Snapshot(at=3.0, events=[to_wire(TURN)]))
def test_events_survive_msgpack_and_json(event):
    assert from_wire(msgpack.unpackb(msgpack.packb(to_wire(event)))) == event
    assert from_wire(json.loads(json.dumps(to_wire(event)))) == event


def test_the_wire_form_of_a_turn():
    assert events.topic(TURN) == b"news/turn.ended"
    assert to_wire(TURN) == {
        **{"v": 1, "type": "turn.ended", "stream": "news", "run": "", "seq": 0, "at": 3.0},
        **{"id": "t", "speaker": "s", "start": 1.0, "end": 2.0, "confidence": 1.0},
    }


def test_an_open_live_turn_says_nil_for_both_ends():
    wire = to_wire(events.TurnStarted(at=3.0, id="t", speaker="s", start=1.0, start_utc=9.0))
    assert (wire["end"], wire["start_utc"], wire["end_utc"]) == (None, 9.0, None)


def test_unknown_types_and_fields_are_ignored():
    assert from_wire({**to_wire(TURN), "mood": "calm"}) == TURN
    assert from_wire({**to_wire(TURN), "type": "weather"}) is None


def test_another_version_or_a_missing_field_is_refused():
    with pytest.raises(ProtocolError, match="version 2"):
        from_wire({**to_wire(TURN), "v": 2})
    with pytest.raises(ProtocolError, match="end"):
        from_wire({key: value for key, value in to_wire(TURN).items() if key != "end"})


@pytest.mark.parametrize("name", [name for name in to_wire(TURN) if name != "v"])
def test_a_field_of_another_type_is_refused(name):
    with pytest.raises(ProtocolError, match=f"valid {name}"):
        from_wire({**to_wire(TURN), name: [1]})


def documented(heading):
    """Fields have three columns. A table with two lists the values of one."""
    return dict(re.findall(r"^\| `(\w+)` \| ([\w ]+) \| ", SECTIONS[heading], re.MULTILINE))


def type_in_words(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return "string"
    if typing.get_origin(annotation) is list:
        return "list"
    return " or ".join(TYPE_NAMES[part] for part in typing.get_args(annotation) or [annotation])


@pytest.mark.parametrize("kind", EVENT_TYPES.values())
def test_the_protocol_page_has_exactly_these_fields(kind):
    (heading,) = [heading for heading in SECTIONS if f"`{kind.type}`" in heading]
    page = documented("Every event") | documented(heading)
    assert (page.pop("v"), page.pop("type")) == ("int", "string")
    code = {field.name: type_in_words(field.type) for field in dataclasses.fields(kind)}
    if "has a start" in SECTIONS[heading].lower():
        page |= documented("Events with a start")
        code |= {"end": "float or nil", "start_utc": "float"}  # absent, rather than nil
    assert page == code
    for field in dataclasses.fields(kind):
        if typing.get_origin(field.type) is typing.Literal:
            assert all(f"`{value}`" in SECTIONS[heading] for value in typing.get_args(field.type))


def test_the_protocol_page_has_exactly_these_types():
    named = [name for heading in SECTIONS for name in re.findall(r"`(.+?)`", heading)]
    assert sorted(named) == sorted(EVENT_TYPES)
