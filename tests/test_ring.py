import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdiar.capture import Down, Lost, Up
from streamdiar.capture.ring import RingBuffer


@given(st.lists(st.tuples(st.sampled_from(["put", "put", "lose", "take"]), st.integers(1, 100))))
def test_every_sample_comes_out_at_its_own_time_or_as_a_loss(actions):
    ring, taken, lost_upstream = RingBuffer(100), [], 0
    for action, count in actions:
        if action == "put":
            ring.put(np.arange(ring.written, ring.written + count, dtype=np.float32), wait=False)
        elif action == "lose":
            ring.put(Lost(count, "damaged"), wait=False)
            lost_upstream += count
        else:
            taken += ring.take(count)
    ring.close()
    rest = ring.take(1_000)
    assert ring.exhausted
    assert sum(len(block) for block in rest if not isinstance(block, Lost)) <= 100

    position = lost = 0
    for block in taken + rest:
        if isinstance(block, Lost):
            lost += len(block)
        else:
            assert block[0] == position
        position += len(block)
    assert (position, lost) == (ring.written, lost_upstream + ring.dropped)


def test_a_writer_that_waits_loses_nothing():
    ring, taken = RingBuffer(10), []

    def write():
        for value in range(100):
            ring.put(np.full(5, value, np.float32), wait=True)
        ring.close()

    threading.Thread(target=write, daemon=True).start()
    while not ring.exhausted:
        taken += ring.take(10)
    assert [block[0] for block in taken] == list(range(100))


def test_closing_frees_a_waiting_writer():
    ring = RingBuffer(10)
    ring.put(np.zeros(10, np.float32), wait=True)
    writer = threading.Thread(target=ring.put, args=[np.zeros(1)], kwargs={"wait": True})
    writer.start()
    ring.close()
    writer.join(30)
    assert not writer.is_alive()
    assert ring.written == 10


@pytest.mark.parametrize(("as_loss", "lengths"), [(True, [10, 10, 25]), (False, [10, 10])])
def test_a_backlog_that_is_cut_short_still_adds_up(as_loss, lengths):
    ring = RingBuffer(100)
    for block in [np.zeros(10)] * 3 + [Lost(5, "damaged"), np.zeros(10)]:
        ring.put(block, wait=False)
    ring.cut_short(20, as_loss=as_loss)
    assert [len(block) for block in ring.take(100)] == lengths
    assert (ring.written, ring.dropped) == (sum(lengths), 20 * as_loss)


@pytest.mark.parametrize("drop", [lambda r: r.shed(0), lambda r: r.cut_short(0, as_loss=True)])
def test_dropping_audio_keeps_an_outage_in_its_place(drop):
    ring = RingBuffer(100, position=1_000)
    for block in [np.zeros(10), np.zeros(10), Down(), Up(7), np.zeros(10)]:
        ring.put(block, wait=False)
    drop(ring)
    assert ring.take(100) == [Lost(20, "overload"), Down(), Up(7), Lost(10, "overload")]
    assert (ring.written, ring.dropped, ring.held) == (1_037, 30, 0)
