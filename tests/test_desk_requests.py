"""The desk's commands, with the right fields and any values."""

import math
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import msgpack
import pytest
from desk import Desk
from histories import ORIGIN, airing, content, entry, merged, named, turn, write
from hypothesis import given
from hypothesis import strategies as st

from streamdiar.service.commands import CommandError, commands, execute
from streamdiar.service.station import StoppedStation

ODD = [None, "", "\0", "../x", "é" * 300, "'; --", b"\1", -1, 2**64 - 1, 1e300, math.nan, [], [""]]
SPEAKERS, SECONDS = ["a", "b", "c", "d", "z"], [0, 0.01, 9.99, 12, 19.5, 35, 1e4]
TIMES = [ORIGIN + each for each in SECONDS]
USUAL = {
    **dict.fromkeys(["speaker", "into", "to"], SPEAKERS),
    **dict.fromkeys(["start", "end", "margin"], SECONDS),
    **dict.fromkeys(["start_utc", "end_utc"], TIMES),
    **dict.fromkeys(["key", "person", "name", "who", "why", "heard"], ("p1", "p2", "k")),
    **dict.fromkeys(["turn", "id"], ("t1", "t2", "t3", "r1")),
    **dict.fromkeys(["streams", "only", "tags"], (["news"], ["p1", "a"])),
    "stream": ["news", "talk"],
    "timezone": ["Pacific/Apia"],
    "by": ["tag", "speaker"],
    "kind": ["content", "airings", "repeats", "outages"],
    "detailed": [True],
    "limit": [1],
    "pcm": [bytes(100_001)],
    "audio": [[{"label": "a", "pcm": b"\1"}]],
}
FORMS = [
    ("correct.reassign", "turn to who why"),
    ("correct.reassign", "stream start end person who why"),
    ("correct.reassign", "stream start_utc end_utc speaker who why"),
    ("correct.merge", "speaker into who why"),
    ("correct.unmerge", "speaker who why"),
    ("correct.merges", "speaker"),
    ("correct.list", "stream limit"),
    ("people.add", "key name tags audio"),
    ("people.name", "speaker key name tags who"),
    ("people.forget", "key who"),
    ("clips.add", "key pcm"),
    ("clips.add", "key heard"),
    ("clips.remove", "key"),
    ("recording.cut", "id margin"),
    ("recording.cut", "stream start_utc end_utc"),
    ("speakers.unnamed", "streams start_utc end_utc limit"),
    ("report", "start end by only limit detailed timezone"),
    ("report", "kind streams limit detailed"),
]


@st.composite
def requests(draw):
    name, fields = draw(st.sampled_from(FORMS))
    arguments = {field: draw(st.sampled_from(USUAL[field])) for field in fields.split()}
    if draw(st.booleans()):
        field = draw(st.sampled_from([*commands()[name].request.model_fields]))
        arguments[field] = draw(st.sampled_from(ODD))
    return name, arguments


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    turns = [("t1", "a", 0, 10), ("t2", "b", 9, 20), ("t3", "c", 19, 30), ("t4", "d", 30, None)]
    rest = (
        merged("c", "a"),
        named("b", "p1"),
        airing("r1", "k", 1, 5),
        content("c", "speech", 0, 35),
    )
    news, talk = entry(*(turn(*each) for each in turns), *rest), turn("t9", "z", 0, 5)
    state = tmp_path_factory.mktemp("state")
    write(state, news, entry(talk, stream="talk"), people=[("p1",), ("p2",)])
    return state


@pytest.mark.parametrize("words", ["cut \udcff --out a.wav", "report --by speaker --only \udcff"])
def test_an_argument_that_is_not_text_is_refused(original, words):
    assert "unicode" in Desk(original).refuses(*words.split(), status=2)


@given(st.lists(requests(), min_size=8, max_size=12))
def test_any_request_is_answered_or_refused_and_no_speech_is_lost(original, asked):
    with tempfile.TemporaryDirectory() as folder:
        state = Path(shutil.copytree(original, folder, dirs_exist_ok=True))
        station = StoppedStation(state, "builtin", None)
        for name, arguments in asked:
            with suppress(CommandError):
                msgpack.packb(execute(station, name, arguments))
        report = execute(station, "report", {"streams": ["news"], "detailed": True})
    details = [(row["position"], row["position"] + row["seconds"]) for row in report["details"]]
    assert all(any(start < at + 0.5 <= end for start, end in details) for at in range(35))
    total = sum(row["seconds"] for row in report["rows"])
    assert total == pytest.approx(sum(end - start for start, end in details))
    assert 34.99 < total < 37.01
