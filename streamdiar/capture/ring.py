"""The fixed-size buffer between a source and its engine."""

import threading
from collections import deque
from itertools import groupby

from streamdiar.capture.base import Block, Down, Lost, Up


class RingBuffer:
    """Blocks in order, from one thread to another. Whatever it drops comes out as `Lost`."""

    def __init__(self, capacity_samples: int, position: int = 0) -> None:
        self._capacity = capacity_samples
        self._blocks: deque[Block] = deque()
        self._closed = False
        self._room = threading.Condition()
        self.written = position  # samples of timeline, lost ones included
        self.held = 0  # samples in memory; lost ones take no room
        self.dropped = 0

    def put(self, block: Block, *, wait: bool) -> None:
        """Add a block no larger than the ring. If it is full, wait for room or drop the oldest."""
        size = 0 if isinstance(block, Lost) else len(block)
        with self._room:
            if wait:
                self._room.wait_for(lambda: self._closed or self.held + size <= self._capacity)
            if self._closed:
                return
            if self.held + size > self._capacity:
                # Half at a time: one long gap costs fewer turns than many short ones.
                self.shed(min(self._capacity // 2, self._capacity - size))
            self._blocks.append(block)
            self.held += size
            if isinstance(block, Lost) and block.reason == "overload":
                self.dropped += len(block)
            self.written += len(block)

    def take(self, most_samples: int) -> list[Block]:
        """The oldest blocks, until they hold `most_samples` of audio. Never waits."""
        with self._room:
            taken: list[Block] = []
            floor = self.held - most_samples
            while self._blocks and self.held > floor:
                taken.append(self._pop())
            self._room.notify()
            return taken

    def close(self) -> None:
        """Accept nothing more. What is held can still be taken."""
        with self._room:
            self._closed = True
            self._room.notify()

    def shed(self, keep_samples: int) -> None:
        """Keep only the newest audio. The rest becomes a loss."""
        with self._room:
            oldest = []
            while self.held > keep_samples:
                oldest.append(self._pop())
            self._blocks.extendleft(reversed(self._as_losses(oldest)))
            self._room.notify()

    def cut_short(self, most_samples: int, *, as_loss: bool) -> None:
        """Keep only the oldest audio. The rest becomes a loss, or else was never written."""
        with self._room:
            newest = []
            while self.held > most_samples:
                newest.append(block := self._blocks.pop())
                self.held -= 0 if isinstance(block, Lost) else len(block)
            if as_loss:
                self._blocks.extend(self._as_losses(newest[::-1]))
            else:
                self.written -= sum(map(len, newest))

    @property
    def exhausted(self) -> bool:
        with self._room:
            return self._closed and not self._blocks

    def _pop(self) -> Block:
        block = self._blocks.popleft()
        if not isinstance(block, Lost):
            self.held -= len(block)
        return block

    def _as_losses(self, blocks: list[Block]) -> list[Block]:
        """As few gaps as can be, without hiding that the source went down or came back."""
        self.dropped += sum(len(block) for block in blocks if not isinstance(block, Lost))
        losses: list[Block] = []
        for marks, group in groupby(blocks, lambda block: isinstance(block, Down | Up)):
            run = list(group)
            losses += run if marks else [Lost(sum(map(len, run)), "overload")]
        return losses
