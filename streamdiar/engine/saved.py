"""What outlasts an engine, in two parts: its speakers, which are small, and its history."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streamdiar.acoustics.repeats import Clip, RepeatFinder
from streamdiar.acoustics.repeats.fingerprint import FINGERPRINT_VERSION
from streamdiar.acoustics.units import Floats
from streamdiar.engine import snapshot
from streamdiar.engine.ids import Ids
from streamdiar.engine.spans import Span
from streamdiar.engine.state import State
from streamdiar.engine.votes import Votes
from streamdiar.speakers.evidence import record_width
from streamdiar.speakers.finder import Models
from streamdiar.speakers.people import Voiceprint

Table = NDArray[np.int64]  # the start, end and label of each span


def _table(spans: list[Span]) -> Table:
    return np.array([(span.start, span.end, span.label) for span in spans], np.int64)


@dataclass
class SavedSpeakers:
    """Row n of `records` is the voice of ids[n], revisable pieces included."""

    voiceprint_digests: list[str]
    ids: list[str]
    last_heard: list[int]
    records: Floats
    before_merge: dict[str, Floats]
    apart: list[list[str]]
    persons: dict[str, str | None]
    given: list[str]  # the speakers whom an operator named

    @classmethod
    def of(cls, state: State) -> "SavedSpeakers":
        clusterer, names, name = state.turns.clusterer, state.turns.names, state.announcer.speaker
        roster, lately = clusterer.roster, {each.speaker: each.end for each in clusterer.recent}
        return cls(
            state.voiceprint_digests,
            [*map(name, roster.ids)],
            [*map(lately.get, roster.ids, roster.last_heard)],
            roster.total,
            {name(speaker): records for speaker, records in roster.before_merge.items()},
            [[*map(name, pair)] for pair in clusterer.apart],
            {name(speaker): person for speaker, person in names.persons.items()},
            [*map(name, names.given)],
        )

    @classmethod
    def load(cls, data: bytes) -> "SavedSpeakers":
        return snapshot.load(data, cls)

    def fits(self, models: Models) -> bool:
        """Whether these models can carry on with the records."""
        same_width = not self.ids or self.records.shape[1] == record_width(models.tuning)
        return same_width and self.voiceprint_digests == models.voiceprint_digests

    def voiceprint(self, speaker: str) -> Voiceprint | None:
        if speaker not in self.ids:
            return None
        return Voiceprint.of(self.records[self.ids.index(speaker)], self.voiceprint_digests)

    def without(self, speakers: Collection[str]) -> bytes:
        """Saved again, with nothing of these speakers' voices."""
        rows = [row for row, speaker in enumerate(self.ids) if speaker not in speakers]
        rest = replace(
            self,
            ids=[self.ids[row] for row in rows],
            last_heard=[self.last_heard[row] for row in rows],
            records=self.records[rows],
            before_merge={},
            persons={each: key for each, key in self.persons.items() if each not in speakers},
            given=[each for each in self.given if each not in speakers],
        )
        return snapshot.dump(rest)


@dataclass
class SavedHistory:
    """The fingerprint and the airings within the horizon, and the labels that vote on repeats."""

    fingerprint_version: int
    repeats: RepeatFinder
    repeat_ids: Ids
    speaker_ids: Ids
    turns: Table
    content: Table
    votes: Votes

    @classmethod
    def of(cls, state: State) -> "SavedHistory":
        recent = [Span(each.start, each.end, each.speaker) for each in state.turns.clusterer.recent]
        return cls(
            FINGERPRINT_VERSION,
            state.repeats,
            state.announcer.repeats,
            state.announcer.speakers,
            _table(state.turns.heard + recent),
            _table(state.content.heard),
            state.votes,
        )

    @classmethod
    def load(cls, data: bytes) -> "SavedHistory":
        history = snapshot.load(data, cls)
        if history.fingerprint_version != FINGERPRINT_VERSION:
            raise snapshot.SnapshotError("the saved history holds another kind of fingerprint")
        return history

    @property
    def position(self) -> int:
        """The sample at which it was saved."""
        return self.repeats.position

    def heard_clip(self, key: str, kind: str, clip: str) -> Clip | None:
        """Sound that was heard twice, to be registered; None if it has left the horizon."""
        return self.repeats.heard_clip(key, kind, self.repeat_ids.find("k", clip))
