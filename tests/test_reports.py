import csv
import io
import json
import tempfile
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from histories import DAY, HOUR, ORIGIN, airing, content, entry, merged, named, turn, write
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from streamdiar import events
from streamdiar.cli import app
from streamdiar.service.commands import execute
from streamdiar.store import clip_list
from streamdiar.store.database import writing
from streamdiar.store.reports import building
from streamdiar.store.reports.building import build_report
from streamdiar.store.reports.questions import Question

PEOPLE = [("ada", "Ada Reis", ("party=Green", "minister")), ("bo", "Bo Lind", ("minister",))]


def register(state, *keys):
    with writing(state / clip_list.FILE_NAME, clip_list.SCHEMA) as database:
        for key in keys:
            database.execute("INSERT INTO clips VALUES (?, 'advert', 0, '', 0, '', '', '')", (key,))


def run(*words, status=0):
    result = CliRunner().invoke(app, ["report", *map(str, words)])
    assert result.exit_code == status, result.output
    return result


def reported(*words):
    return json.loads(run(*words, "--format", "json").stdout)


def figures(report, *columns):
    return [tuple(row[column] for column in columns) for row in report["rows"]]


def broadcast(state):
    """Two hours of `news`, of which ten minutes were lost, and one hour of `sport`."""
    news = entry(
        content("c1", "speech", 0, 3000),
        content("c2", "music", 3000, 3600),
        events.Gap(at=4200, start=3600, end=4200, reason="overload"),
        content("c3", "other", 4200, None),
        events.AlarmRaised(at=4300, kind="dead_air", start=4200),
        events.AlarmCleared(at=4400, kind="dead_air", start=4200, end=4400),
        events.AlarmRaised(at=7100, kind="dead_air", start=7000),
        *(turn("t1", "a", 0, 900), turn("t2", "b", 900, 1200), turn("t3", "x", 1200, 1400)),
        *(turn("t4", "a2", 1400, 1500), turn("t5", "y", 1500, 1550), turn("t6", "x", 1550, 1600)),
        *(merged("a2", "a"), named("a", "ada"), named("b", "bo"), named("y", "forgotten")),
        *(airing("r1", "soap", 100, 130), airing("r2", "soap", 3590, 3605, matched=0.5)),
        *(airing(f"k{n}", "jingle" if n else "song", 200 * n, 200 * n + 5) for n in range(4)),
        at=2 * HOUR,
    )
    sport = entry(
        content("c4", "speech", 0, HOUR), turn("t7", "c", 0, 400), named("c", "ada"), stream="sport"
    )
    write(state, news, sport, people=PEOPLE)
    register(state, "soap", "unaired")
    return state


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    return broadcast(tmp_path_factory.mktemp("state"))


def test_talk_time_by_person_tag_and_speaker(state):
    report = reported("--state", state)
    assert figures(report, "person", "name", "seconds", "turns", "share") == [
        ("ada", "Ada Reis", 1400, 3, 0.7),
        ("bo", "Bo Lind", 300, 1, 0.15),
        (None, "", 300, 3, 0.15),
    ]
    assert report["coverage"]["unnamed_share"] == 0.15
    assert [each["analysed_seconds"] for each in report["streams"]] == [6600, 3600]
    assert report["coverage"]["analysed_share"] == pytest.approx(10_200 / 14_400)
    by_tag = figures(reported("--state", state, "--by", "tag"), "tag", "seconds")
    assert by_tag == [("minister", 1700), ("party=Green", 1400), (None, 300)]
    by_speaker = reported("--state", state, "--by", "speaker", "--stream", "news")
    assert figures(by_speaker, "speaker", "seconds") == [
        ("a", 1000),
        ("b", 300),
        ("x", 250),
        ("y", 50),
    ]
    two = reported("--state", state, "--by", "speaker", "--stream", "news", "--limit", 2)
    assert figures(two, "speaker", "seconds", "turns") == [
        ("a", 1000, 2),
        ("b", 300, 1),
        (None, 300, 3),
    ]


def test_one_persons_turns_are_cut_to_the_period_and_come_with_the_cursor(state):
    period = "--from", "2026-03-28T00:10", "--to", "2026-03-28T01:00"
    report = reported("--state", state, "--only", "ada", "--detailed", *period)
    assert figures(report, "person", "seconds") == [("ada", 400)]
    details = [(row["id"], row["position"], row["seconds"]) for row in report["details"]]
    assert details == [("t1", 600, 300), ("t4", 1400, 100)]
    assert [each["seq"] for each in report["streams"]] == [23, 3]
    rttm = run("--state", state, "--format", "rttm", *period).stdout.splitlines()
    assert rttm[0] == "SPEAKER news 1 600.000 300.000 <NA> <NA> ada <NA> <NA>"
    assert [line.split()[7] for line in rttm] == ["ada", "bo", "x", "ada", "y", "x"]


def test_one_voice_counts_once_where_its_turns_overlap(tmp_path):
    def totals():
        return figures(reported("--state", tmp_path), "person", "seconds", "turns")

    spoken = turn("t1", "a", 0, 10), turn("t2", "b", 8, 20), turn("t3", "c", 12, 13)
    write(tmp_path, entry(*spoken, named("a", "ada")), people=PEOPLE)
    assert totals() == [(None, 13, 2), ("ada", 10, 1)]
    write(tmp_path, entry(merged("c", "b", 20)))
    assert totals() == [(None, 12, 1), ("ada", 10, 1)]
    write(tmp_path, entry(named("b", "ada", 20)))
    assert totals() == [("ada", 20, 2)]
    rttm = run("--state", tmp_path, "--format", "rttm").stdout.splitlines()
    assert [line.split()[3:5] for line in rttm] == [["0.000", "10.000"], ["10.000", "10.000"]]


def test_content_airings_repeats_and_outages(state):
    news = "--state", state, "--stream", "news", "--detailed"
    shares = figures(reported("content", *news), "kind", "seconds", "share")
    assert shares[:3] == [
        ("speech", 3000, 0.454545),
        ("other", 3000, 0.454545),
        ("music", 600, 0.090909),
    ]
    airings = reported("airings", *news)
    assert figures(airings, "clip", "full", "partial", "seconds") == [
        ("soap", 1, 1, 45),
        ("unaired", 0, 0, 0),
    ]
    assert [row["status"] for row in airings["details"]] == ["full", "partial"]
    later = reported("airings", *news, "--from", "2026-03-28T01:00")
    assert figures(later, "airings") == [(0,), (0,)] and later["details"] == []
    assert figures(reported("repeats", *news), "clip", "airings") == [("jingle", 3), ("song", 1)]
    assert [row["id"] for row in reported("repeats", *news, "--limit", 1)["details"]] == [
        "k1",
        "k2",
        "k3",
    ]
    outages = figures(reported("outages", *news), "kind", "count", "seconds")
    assert outages == [("gap:overload", 1, 600), ("dead_air", 2, 400)]


def test_unnamed_speakers_come_longest_first_with_a_turn_to_hear(state):
    found = execute(SimpleNamespace(folder=state), "speakers.unnamed", {})["speakers"]
    outline = [(each["speaker"], each["seconds"], each["sample"]["id"]) for each in found]
    assert outline == [("x", 250, "t3"), ("y", 50, "t5")]


@pytest.mark.parametrize(
    ("period", "zone", "hours"),
    [
        ("2026-03-29", "Europe/Berlin", 23),
        ("2026-10-25", "Europe/Berlin", 25),
        ("2026-09-06", "America/Santiago", 23),  # a day with no midnight
        ("2026-10-04", "Australia/Lord_Howe", 23.5),
        ("2026-W44", "America/New_York", 7 * 24 + 1),
        ("2026-10", "Europe/Lisbon", 31 * 24 + 1),
        ("2027", "Asia/Kathmandu", 365 * 24),
    ],
)
def test_a_period_is_as_long_as_its_time_zone_makes_it(tmp_path, period, zone, hours):
    write(tmp_path, entry(content("c", "speech", 0, 700 * DAY)))
    report = reported("content", "--state", tmp_path, "--period", period, "--timezone", zone)
    assert report["rows"][0]["seconds"] == hours * HOUR
    assert report["coverage"]["analysed_share"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--timezone Mars/Base", "no such time zone"),
        ("--timezone Europe", "no such time zone"),
        ("--period 29/03/2026", "is not a time; write it like"),
        ("--period 9999", "is not a time"),
        ("--from 2026-10-25T02:30 --timezone Europe/Berlin", "or 2026-10-25T02:30:00+01:00"),
        ("--from 2026-04 --to 2026-03", "is empty"),
        ("--stream nows", "no such stream; there are: news, sport"),
        ("airings --format rttm", "only turns"),
        ("--detailed", "would be 7 rows, and the limit is 5"),
    ],
)
def test_a_report_that_cannot_be_made_says_why(state, options, message, monkeypatch):
    monkeypatch.setattr(building, "MOST_DETAILS", 5)
    assert message in run("--state", state, *options.split(), status=2).stderr


def test_several_daemons_add_up_and_streams_of_one_name_stay_apart(state, tmp_path):
    other = tmp_path / "other"
    spoken = turn("u", "d", 0, 100), named("d", "bo"), content("e", "speech", 0, HOUR)
    write(other, entry(*spoken, origin=ORIGIN + 2 * HOUR), people=[("bo",)])
    both = "--state", other, "--state", state
    report = reported(*both, "--detailed")
    assert figures(report, "name", "seconds") == [("Ada Reis", 1400), ("Bo Lind", 400), ("", 300)]
    assert [each["stream"] for each in report["streams"]] == [
        f"news@{other}",
        f"news@{state}",
        "sport",
    ]
    assert report["end_utc"] - report["start_utc"] == 3 * HOUR and len(report["details"]) == 8
    assert figures(reported(*both, "--stream", "sport"), "seconds") == [(400,)]
    assert "nows" in run(*both, "--stream", "nows", status=2).stderr
    (tmp_path / "link").symlink_to(state)
    assert "twice" in run("--state", state, "--state", tmp_path / "link", status=2).stderr


@pytest.mark.parametrize(
    ("name", "in_csv"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1);-2", "' @SUM(A1);'-2"),
        ('Jo "J", Ó\nBrien', 'Jo "J", Ó\nBrien'),
        ("\x1b[2J[bold]<b>\r", "\\x1b[2J[bold]<b>\\r"),
    ],
)
def test_a_name_stays_text_in_every_output(tmp_path, name, in_csv):
    key = "=é k"
    write(tmp_path, entry(turn("t", "s", 0, 9), named("s", key)), people=[(key, name, (name,))])
    state = "--state", tmp_path
    assert reported(*state)["rows"][0]["name"] == name
    for options, column in (([], "name"), (["--by", "tag"], "tag"), (["--detailed"], "tags")):
        [row] = csv.DictReader(io.StringIO(run(*state, "--format", "csv", *options).stdout))
        assert (row[column], row["unnamed_share"]) == (in_csv, "0.0")
    lines = run(*state).stdout.splitlines()
    assert len(lines) == 8 and all(line.isprintable() for line in lines)
    assert repr(name)[1:-1] in lines[4]
    assert run(*state, "--format", "rttm").stdout.split()[7:] == ["%3D%C3%A9%20k", "<NA>", "<NA>"]


def test_csv_is_utf8_in_any_locale(tmp_path):
    write(tmp_path, entry(turn("t", "s", 0, 9), named("s", "p")), people=[("p", "Zoé 日")])
    result = CliRunner(charset="latin-1").invoke(
        app, ["report", "--format=csv", "--state", tmp_path]
    )
    assert "Zoé 日".encode() in result.stdout_bytes


MOMENTS = st.integers(0, 5 * HOUR * 10).map(lambda tenths: tenths / 10) | st.sampled_from(
    [HOUR - 600, HOUR, 2 * HOUR, 3 * HOUR + 600]
)
LENGTHS = st.sampled_from([0.1, 7.3, 599.9, 600, 600.1, 2 * HOUR, None])
PICK = st.integers(0, 11)
STEPS = st.tuples(
    st.sampled_from(["turn"] * 5 + ["retract", "merge", "name"]), PICK, PICK, MOMENTS, LENGTHS
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(STEPS, min_size=10, max_size=40), MOMENTS, st.integers(1, 6 * HOUR))
def test_totals_agree_with_details_and_with_the_events(steps, start, length):
    now, end = 7 * HOUR + 1, start + length
    speakers, held, person, happened = [f"s{n}" for n in range(8)], {}, {}, []
    for action, first, second, begins, lasts in steps:
        id, speaker = f"t{first}", speakers[second % len(speakers)]
        if action == "turn":
            happened.append(turn(id, speaker, begins, lasts and begins + lasts))
            held[id] = [speaker, begins, begins + lasts if lasts else now]
        elif action == "retract":
            happened.append(events.TurnRetracted(at=0, id=id))
            held.pop(id, None)
        elif action == "name":
            person[speaker] = ["ada", "bo", None][first % 3]
            happened.append(named(speaker, person[speaker]))
        elif (into := speakers[first % len(speakers)]) != speaker:
            happened.append(merged(speaker, into))
            speakers.remove(speaker)
            for each in held.values():
                each[0] = into if each[0] == speaker else each[0]
    counted, heard_until = [], {}
    for _, (speaker, begins, ends) in sorted(held.items(), key=lambda each: (each[1][1], each[0])):
        voice = person.get(speaker) or speaker
        counted.append((speaker, max(begins, heard_until.get(voice, 0)), ends))
        heard_until[voice] = max(ends, heard_until.get(voice, 0))
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), entry(*happened, at=now), people=PEOPLE)
        for by, only in (("speaker", []), ("person", []), ("person", ["ada"])):
            expected = Counter()
            for speaker, begins, ends in counted:
                key = speaker if by == "speaker" else person.get(speaker)
                ms = round(1000 * (min(ends, end) - max(begins, start)))
                if ms > 0 and (not only or key in only):
                    expected.update({(key, "ms"): ms, (key, "turns"): 1})
            period = {"start": ORIGIN + start, "end": ORIGIN + end}
            report = build_report(Path(folder), Question(by=by, only=only, detailed=True, **period))
            for part in ("rows", "details"):
                found = Counter()
                for row in report[part]:
                    found[row[by], "ms"] += round(1000 * row["seconds"])
                    found[row[by], "turns"] += row.get("turns", 1)
                assert found == expected
