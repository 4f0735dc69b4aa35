"""The daemon's rules for shedding, saving and closing, on simulated time."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdiar import events
from streamdiar.service.chronicle import Chronicle
from streamdiar.service.config import Config
from streamdiar.service.faults import Faults
from streamdiar.service.overload import DROPPING_SECONDS, KEPT_SECONDS, Overload
from streamdiar.service.pool import count_workers
from streamdiar.service.saving import BYTES_A_SECOND, Schedule
from streamdiar.store.database import StoreError
from streamdiar.store.engines import Header, SavedPart, prune_unused

DAY = 86_400


def simulate(arrivals, capacity):
    """Yields the watch, the lag and the seconds dropped. Both inputs are seconds a second."""
    watch, at, lag, dropped = Overload(), 0.0, 0.0, 0
    for second, arrived in enumerate(arrivals):
        done = min(lag + arrived, capacity(second))
        at, lag = at + done, lag + arrived - done
        watch.observe(at, lag, dropped)
        if watch.must_drop:
            lag, dropped = KEPT_SECONDS, dropped + round(lag - KEPT_SECONDS)
        yield watch, lag, dropped


@given(st.floats(0.05, 0.95))
def test_lag_is_bounded_and_the_alarm_comes_before_any_loss(capacity):
    alarmed = False
    for watch, lag, dropped in simulate([1] * 2000, lambda _: capacity):
        assert lag <= DROPPING_SECONDS + 1
        assert alarmed or not dropped
        alarmed |= watch.raised
    assert dropped


@given(st.integers(2, 30), st.floats(1.5, 50))
def test_bursts_that_are_worked_off_are_no_overload(segment, capacity):
    arrivals = ([segment] + [0] * (segment - 1)) * 20
    assert not any(watch.raised for watch, *_ in simulate(arrivals, lambda _: capacity))


def test_an_engine_that_stands_still_loses_nothing_and_the_alarm_clears():
    seen = [
        (watch.raised, dropped)
        for watch, _, dropped in simulate([1] * 60, lambda second: 0 if second < 20 else 50)
    ]
    assert (seen[19], seen[-1]) == ((True, 0), (False, 0))


@pytest.mark.parametrize(
    ("blamed", "seconds", "suspected"), [(True, 3, True), (True, 31, False), (False, 0, False)]
)
def test_only_a_streams_own_repeated_failures_cost_it_its_saves(blamed, seconds, suspected):
    faults = Faults()
    for now in range(5):
        faults.note_progress(seconds)
        faults.note_loss(now, blamed=blamed, fatal=True)
    assert (faults.suspects_saves, faults.isolated) == (suspected, blamed)


def saves(part, size, streams, seconds):
    schedule, times = Schedule(part), []
    for now in range(1000, 1000 + seconds):
        schedule.note_change(now)
        if schedule.is_due(now, streams):
            schedule.note_save(now, size)
            times.append(now - 1000)
    return times


def test_speakers_are_saved_within_seconds_at_first_and_then_each_minute():
    times = saves("speakers", 50_000, 12, 3600)
    assert times[0] <= 2
    assert times[3] <= 10
    assert 30 <= times[-1] - times[-2] <= 60


@pytest.mark.parametrize(
    ("part", "size", "streams"), [("history", 40e6, 12), ("speakers", 8e6, 200)]
)
def test_large_saves_keep_to_the_disks_budget(part, size, streams):
    written = len(saves(part, size, streams, 3 * DAY)) * size * streams
    assert written == pytest.approx(3 * DAY * BYTES_A_SECOND, rel=0.25)


def test_a_full_history_is_not_saved_again_just_after_a_start():
    schedule = Schedule("history", size=38_000_000)
    schedule.note_change(0)
    assert not schedule.is_due(900, streams=12)
    assert schedule.is_due(3600, streams=12)


def test_closing_ends_what_is_open_under_its_latest_speaker():
    chronicle = Chronicle("air", 9.0, 0.0)
    chronicle.entry(
        [
            events.TurnStarted(at=1, id="done", speaker="a", start=0),
            events.TurnEnded(at=2, id="done", speaker="a", start=0, end=1),
            events.TurnStarted(at=3, id="noise", speaker="a", start=2),
            events.TurnRetracted(at=4, id="noise"),
            events.TurnStarted(at=5, id="open", speaker="b", start=4),
            events.SpeakerMerged(at=6, speaker="b", into="a"),
            events.Content(at=6, id="c", kind="speech", start=0),
            events.AlarmRaised(at=7, kind="dead_air", start=6),
            events.AlarmRaised(at=7, kind="storage", start=7),
        ]
    )
    assert chronicle.entry(chronicle.closing(["dead_air", "overload"])).events == [
        events.TurnEnded(at=9, id="open", speaker="a", start=4, end=9),
        events.Content(at=9, id="c", kind="speech", start=0, end=9),
        events.AlarmCleared(at=9, kind="dead_air", start=6, end=9),
    ]
    assert (chronicle.closing([]), [*chronicle.alarms]) == ([], ["storage"])


@given(st.integers(0, 50), st.integers(1, 255))
def test_any_damage_to_a_saves_header_is_noticed(tmp_path_factory, place, flip):
    file = SavedPart(tmp_path_factory.mktemp("state"), "..", "speakers")
    file.write(header := Header(12.5, [(0.0, 1e9)]), b"engine\n")
    assert (file.header(), file.read()) == (header, b"engine\n")
    data = bytearray(file.path.read_bytes())
    data[place] ^= flip
    file.path.write_bytes(data)
    with pytest.raises(StoreError, match="damaged"):
        file.read()


def test_only_the_newest_saves_of_removed_streams_are_kept(tmp_path):
    files = {name: SavedPart(tmp_path, name, "history") for name in ["used", "A", "a", "x" * 255]}
    for age, file in enumerate(files.values()):
        file.write(Header(0), b"")
        os.utime(file.path, (age, age))
    prune_unused(tmp_path, ["used"], kept=2 << 20)
    assert [name for name, file in files.items() if not file.path.exists()] == ["A"]


@pytest.mark.parametrize("streams", [1, 500])
def test_by_default_there_is_a_worker_a_core_and_no_more_than_streams(streams):
    config = Config.model_validate({"streams": [{"source": f"{n}.wav"} for n in range(streams)]})
    assert count_workers(config) == min(streams, len(os.sched_getaffinity(0)))
    assert count_workers(config.model_copy(update={"workers": 300})) == min(streams, 300)
