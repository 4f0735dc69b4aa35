"""A ring of fingerprint words, and a hash table that finds a word in constant time."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamdiar.acoustics.repeats.comparison import EVIDENCE, tally
from streamdiar.acoustics.repeats.fingerprint import TELLING_BITS, Words
from streamdiar.acoustics.units import Floats, Indices

Doubts = NDArray[np.uint8]

STRIDE = 4  # every word is looked up, so only one in four need be in the table
BUCKET = 8  # a full bucket forgets its oldest entry
ENTRIES_PER_BUCKET = 4.2  # at most, on average: about 1% of a full ring's entries are pushed out
BLOCK_WORDS = 128  # words enter the table this many at a time
REBUILD_WORDS = 1 << 17  # keeps the temporary arrays of a restore small
FIRST_KEY_BIT, KEY_BITS = 2, 26  # the outer bands suffer most from filters
DOUBTFUL_BITS = 4

_KEY_MASK = np.uint32(((1 << KEY_BITS) - 1) << FIRST_KEY_BIT)
_SCRAMBLE = np.uint32(0x9E3779B1)
_KEY_BIT_VALUES = (1 << np.arange(FIRST_KEY_BIT, FIRST_KEY_BIT + KEY_BITS)).astype(np.uint32)
_FLIPS = (np.arange(1 << DOUBTFUL_BITS) >> np.arange(DOUBTFUL_BITS)[:, None] & 1).astype(np.uint32)
_NEIGHBOURS = np.arange(-18, 19, 4)


def doubtful_bits(margins: Floats) -> Doubts:
    """For each word, the key bits that are most likely to differ in another airing."""
    sizes = np.abs(margins[:, FIRST_KEY_BIT : FIRST_KEY_BIT + KEY_BITS])
    return sizes.argsort(axis=1)[:, :DOUBTFUL_BITS].astype(np.uint8)


def _hashes(words: Words) -> Words:
    """Both the top bits (the bucket) and the bottom ones (the tag) depend on the whole key."""
    scrambled: Words = (words & _KEY_MASK) * _SCRAMBLE
    scrambled ^= scrambled >> np.uint32(16)
    return scrambled


class Query:
    """Fingerprinted sound, of which the last len(doubts) words are to be looked up."""

    def __init__(self, words: Words, strong: Words, doubts: Doubts) -> None:
        self.words, self.strong = words, strong
        first = len(words) - len(doubts)
        telling = (np.bitwise_count(strong[first:]) >= TELLING_BITS).nonzero()[0]
        self.rows = telling + first
        # Few words survive a codec unchanged, so each is tried with every flip of its doubts.
        flips = _KEY_BIT_VALUES.take(doubts.take(telling, axis=0)) @ _FLIPS
        self.hashes = _hashes(words[self.rows, None] ^ flips).ravel()


def _whole_blocks(words: int) -> int:
    return -(-max(1, words) // BLOCK_WORDS) * BLOCK_WORDS


def _bucket_bits(capacity: int) -> int:
    return max(1, int(capacity / STRIDE / ENTRIES_PER_BUCKET).bit_length())


def index_bytes(capacity: int) -> int:
    """The size of a full WordIndex."""
    return 4 * capacity + ((4 * BUCKET + 1) << _bucket_bits(capacity))


@dataclass
class WordIndex:
    """Holds the last `capacity` words, which are numbered from 0 as they arrive.

    A table entry is a place in the ring, with as many bits of the hash beside it as fit in 32.
    Entries are never deleted: one whose word was overwritten no longer passes the check against
    that word. So there is no upkeep, and the table can be rebuilt from the ring alone.
    """

    capacity: int
    count: int = 0
    words: Words = field(default_factory=lambda: np.zeros(0, np.uint32))  # the part in use
    _ring: Words = field(init=False, repr=False)
    _table: Words = field(init=False, repr=False)
    _filled: NDArray[np.uint8] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.capacity = _whole_blocks(self.capacity)
        self._ring = self.words
        if len(self.words) < self.capacity:
            self._ring = np.zeros(self.capacity, np.uint32)  # takes no memory until it is written
            self._ring[: self.count] = self.words
            self.words = self._ring[: self.count]
        buckets = 1 << _bucket_bits(self.capacity)
        self._table = np.zeros((buckets, BUCKET), np.uint32)
        self._filled = np.zeros(buckets, np.uint8)
        self._bucket_shift = np.uint32(32 - _bucket_bits(self.capacity))
        self._place_limit = np.uint32(1 << (self.capacity // STRIDE).bit_length())
        self._enter(-(-self.oldest // STRIDE) * STRIDE, self._entered)

    @property
    def oldest(self) -> int:
        return max(0, self.count - self.capacity)

    @property
    def _entered(self) -> int:
        return self.count - self.count % BLOCK_WORDS

    def append(self, words: Words) -> None:
        """Add at most `capacity` words."""
        entered, place = self._entered, self.count % self.capacity
        fitting = min(len(words), self.capacity - place)
        self._ring[place : place + fitting] = words[:fitting]
        self._ring[: len(words) - fitting] = words[fitting:]
        self.count += len(words)
        self.words = self._ring[: self.count]
        self._enter(entered, self._entered)

    def read(self, first: int, last: int) -> Words:
        """Words `first` up to `last`, which must all be held."""
        place = first % self.capacity
        beyond = place + last - first - self.capacity
        if beyond <= 0:
            return self._ring[place : place + last - first]
        return np.concatenate([self._ring[place:], self._ring[:beyond]])

    def resized(self, capacity: int) -> "WordIndex":
        """With the newest words that fit. Those that a larger ring lacks are zero."""
        capacity = _whole_blocks(capacity)
        if capacity == self.capacity:
            return self
        first = max(self.oldest, self.count - capacity)
        words = np.zeros(min(self.count, capacity), np.uint32)
        words.put(np.arange(first, self.count) % capacity, self.read(first, self.count))
        return WordIndex(capacity, self.count, words)

    def look_up(self, query: Query, first: int, last: int) -> tuple[Indices, Indices]:
        """Rows of the query, and the words in [first, last) that sound like them; best first."""
        entries = self._table.take(query.hashes >> self._bucket_shift, axis=0)
        entries ^= (query.hashes * self._place_limit)[:, None]
        hits = (entries < self._place_limit).ravel().nonzero()[0]
        if not len(hits):
            return hits, hits
        probes = hits // BUCKET
        # An empty entry gives place -1, and fails the check below like any stale one.
        places = (entries.take(hits).astype(np.intp) - 1) * STRIDE
        found = self.oldest + (places - self.oldest) % self.capacity
        valid = _hashes(self._ring.take(places, mode="clip")) == query.hashes.take(probes)
        valid &= (places >= 0) & (found >= first) & (found < min(last, self._entered))
        rows, found = query.rows.take(probes[valid] >> DOUBTFUL_BITS), found[valid]
        if not len(rows):
            return rows, found
        around = np.minimum(np.maximum(rows[:, None] + _NEIGHBOURS, 0), len(query.words) - 1)
        others = self._ring.take((around + (found - rows)[:, None]) % self.capacity)
        tallies = tally(query.words.take(around), query.strong.take(around), others)
        scores = EVIDENCE.take(tallies).sum(axis=1)
        best = np.lexsort((rows, -found, -scores))[: np.count_nonzero(scores > 1)]
        return rows.take(best), found.take(best)

    def _enter(self, first: int, last: int) -> None:
        for start in range(first, last, REBUILD_WORDS):
            places = np.arange(start, min(last, start + REBUILD_WORDS), STRIDE) % self.capacity
            hashes = _hashes(self._ring.take(places))
            entries = hashes * self._place_limit + (places // STRIDE + 1).astype(np.uint32)
            buckets = hashes >> self._bucket_shift
            # A stable argsort, several times faster.
            order = np.sort(buckets.astype(np.int64) << 32 | np.arange(len(buckets))) & 0xFFFFFFFF
            buckets, entries = buckets.take(order), entries.take(order)
            turn = np.arange(len(buckets)) - buckets.searchsorted(buckets)
            slots = (self._filled.take(buckets) + turn) % BUCKET
            # `put` writes in order, so of two entries for one slot the newer stays.
            self._table.put(buckets * BUCKET + slots, entries)
            self._filled.put(buckets, slots + 1)
