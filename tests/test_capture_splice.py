"""Senders, networks and clocks that misbehave, in simulated time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recordings import RATE

from streamdiar.capture import Down, Lost, Up
from streamdiar.capture.clock import Instant, UtcClock
from streamdiar.capture.splice import Splicer

EPOCH = 1.8e9
STEP = 0.2
NOISE = np.random.default_rng(0).normal(0, 0.1, 90 * RATE).astype(np.float32)


def at(seconds, set_by=0.0):
    return Instant(seconds, EPOCH + seconds + set_by)


class Listener:
    """Hears a programme whose second t airs at EPOCH + t."""

    def __init__(self, programme=NOISE, position=0, last_utc=None, now=0.0):
        self.programme, self.clock, self.blocks = programme, UtcClock(), []
        self.splicer = Splicer(self.clock, position, last_utc, at(now))

    def hear(self, start, end, *, not_before=0.0, late=0.0, crowded=False):
        for begin in np.arange(start, end - 1e-6, STEP):
            block = self.programme[round(begin * RATE) :][: round(STEP * RATE)]
            now = at(max(not_before, begin + STEP + late))
            self.blocks += self.splicer.hear(block, now, crowded=crowded)

    def lose(self, now):
        self.blocks += self.splicer.disconnect(at(now))

    @property
    def losses(self):
        return [block for block in self.blocks if isinstance(block, Lost)]

    @property
    def timeline(self):
        return np.concatenate([np.zeros(len(b)) if isinstance(b, Lost) else b for b in self.blocks])


@given(st.integers(0, 200), st.integers(0, 100))
def test_after_an_outage_each_sound_is_heard_once_and_in_its_place(outage_steps, burst_steps):
    back, burst = 20 + outage_steps * STEP, burst_steps * STEP
    if 0 < burst - (back - 20) < 0.25:
        burst += 0.4  # so short a replay cannot be recognised
    listener = Listener()
    listener.hear(0, 20)
    for now in (20, back):
        listener.lose(now)
    listener.hear(back - burst, back + 5, not_before=back)
    missing = max(0, round((back - burst - 20) * RATE))
    assert listener.losses == [Down(), Up(missing)]
    expected = NOISE[: len(listener.timeline)].copy()
    expected[20 * RATE :][:missing] = 0
    assert len(expected) >= (back + 4.7) * RATE
    assert np.array_equal(listener.timeline, expected)
    assert listener.clock.origin == pytest.approx(EPOCH, abs=0.05)


def test_a_replay_that_comes_slowly_is_dropped_too():
    listener = Listener()
    listener.hear(0, 20)
    listener.lose(20)
    listener.hear(17, 30, late=4)
    audio = np.concatenate([b for b in listener.blocks if not isinstance(b, Lost)])
    assert np.array_equal(audio, NOISE[: 30 * RATE])
    assert listener.losses == [Down(), Up(4 * RATE)]


def test_a_burst_that_takes_seconds_to_arrive_still_gets_its_true_time():
    listener = Listener()
    for second in range(10):
        listener.hear(second, second + 1, not_before=8 + second * 0.2)
    assert listener.clock.utc(1) == pytest.approx(EPOCH + 1, abs=0.05)


def test_a_burst_of_other_audio_is_kept():
    listener = Listener()
    listener.hear(0, 20)
    listener.lose(20)
    listener.hear(50, 60, not_before=21, late=-34)
    assert np.array_equal(listener.timeline[20 * RATE :], NOISE[50 * RATE : 60 * RATE])


@pytest.mark.parametrize("level", [0, 0.3], ids=["silence", "tone"])
def test_where_the_sound_cannot_tell_the_clock_does(level):
    programme = NOISE.copy()
    programme[12 * RATE : 30 * RATE] = level * np.sin(np.arange(18 * RATE) * np.pi / 8)
    listener = Listener(programme)
    listener.hear(0, 20)
    listener.lose(20)
    listener.hear(10, 35, not_before=22)
    assert np.array_equal(listener.timeline, programme[: 35 * RATE])


@pytest.mark.parametrize(("burst", "losses"), [(2, [Lost(8 * RATE, "restart")]), (14, [])])
def test_a_resumed_timeline_goes_on_by_the_clock(burst, losses):
    listener = Listener(position=500 * RATE, last_utc=EPOCH + 20, now=30)
    listener.hear(30 - burst, 35, not_before=30)
    assert listener.losses == losses
    assert np.array_equal(listener.timeline[-5 * RATE :], NOISE[30 * RATE : 35 * RATE])
    assert listener.splicer.position == 515 * RATE
    assert listener.clock.utc(515) == pytest.approx(EPOCH + 35, abs=0.05)


def test_the_timeline_of_a_source_that_is_down_at_first_starts_with_the_outage():
    listener = Listener()
    listener.lose(0)
    listener.hear(7, 10)
    listener.lose(10)
    listener.blocks += listener.splicer.stop(at(12))
    assert listener.losses == [Down(), Up(7 * RATE), Down(), Lost(2 * RATE, "source_lost")]


@given(st.floats(0.5, 9), st.booleans())
def test_a_stall_is_a_gap_only_if_the_sender_never_catches_up(seconds, catches_up):
    listener = Listener()
    listener.hear(0, 10)
    listener.hear(10, 30, **{"not_before": 10 + seconds} if catches_up else {"late": seconds})
    gaps = [(gap.reason, len(gap) / RATE) for gap in listener.losses]
    assert gaps == ([] if catches_up else [("stalled", pytest.approx(seconds, abs=0.001))])
    assert listener.clock.origin == pytest.approx(EPOCH, abs=0.05)


def test_a_reader_that_is_starved_for_a_while_finds_no_gap():
    listener = Listener()
    listener.hear(0, 10)
    for number, late in enumerate([1.5, 0.6, 0.9, 1.2, 1.0, 1.4, 0.8, 1.3]):
        end = 12 + 2 * number
        listener.hear(end - 2, end, not_before=end + late)
    listener.hear(26, 35, not_before=27.5)
    assert np.array_equal(listener.timeline, NOISE[: 35 * RATE])


@pytest.mark.parametrize("catches_up", [True, False])
def test_a_reader_that_falls_ever_further_behind_says_so_and_blames_no_sender(catches_up):
    listener = Listener()
    listener.hear(0, 10)
    for second in range(10, 50):
        listener.hear(second, second + 1, late=(second - 9) / 10, crowded=True)
    assert listener.splicer.behind == pytest.approx(4, abs=0.01)
    if catches_up:
        listener.hear(50, 60, not_before=54.2)
    else:
        listener.blocks += listener.splicer.abandon(at(54))
        listener.hear(54, 60)
    gaps = [(gap.reason, len(gap) / RATE) for gap in listener.losses]
    assert gaps == ([] if catches_up else [("overload", pytest.approx(4, abs=0.01))])
    assert np.array_equal(listener.timeline[-5 * RATE :], NOISE[55 * RATE : 60 * RATE])
    assert listener.splicer.behind == 0


def test_a_bursty_sender_that_stalls_gets_its_gap_too():
    listener = Listener()
    for start in range(0, 40, 2):
        listener.hear(start, start + 2, not_before=start + 2 + 3 * (start >= 10))
    assert listener.losses == [Lost(3 * RATE, "stalled")]


@pytest.mark.parametrize(("period", "segmented"), [(1, False), (4, False), (10, True)])
def test_audio_in_bursts_has_no_gaps(period, segmented):
    listener, rng = Listener(), np.random.default_rng(0)
    listener.splicer.connect(segmented=segmented)
    for start in range(0, 80, period):
        jitter = rng.uniform(0, period if segmented else 0.3) if start else 0
        listener.hear(start, start + period, not_before=start + period + jitter)
    assert np.array_equal(listener.timeline, NOISE[: 80 * RATE])
    assert listener.clock.origin == pytest.approx(EPOCH, abs=0.1)


@settings(max_examples=2)
@given(
    st.sampled_from([-200e-6, 200e-6, -40e-6, 40e-6]),
    st.dictionaries(st.integers(1, 100_000), st.floats(-3_600, 3_600), min_size=2, max_size=6),
)
def test_utc_holds_for_weeks_through_drift_and_clock_steps(drift, steps):
    clock, rng, seconds = UtcClock(), np.random.default_rng(0), 15
    splicer, block = Splicer(clock, 0, None, at(0)), np.zeros(seconds * RATE, np.float32)
    set_by, truth = 0.0, {}
    count = 21 * 86_400 // seconds
    for number, delay in enumerate(rng.exponential(0.05, count).tolist(), 1):
        aired = number * seconds * (1 + drift)
        set_by += steps.get(number, 0)
        for given_out in splicer.hear(block, at(aired + delay, set_by)):
            assert not isinstance(given_out, Lost)
        if splicer.deadline is None:
            end = number * seconds - 0.001
            truth[end] = EPOCH + aired + set_by
            assert abs(clock.utc(end) - truth[end]) < 0.5
    assert len(truth) > 0.99 * count
    last_days = list(truth)[-2 * 86_400 // seconds :: 50]
    assert max(abs(clock.utc(end) - truth[end]) for end in last_days) < 0.5
    assert len(clock.anchors) <= 2_001
