"""Words the engine's decisions as events: samples become seconds, and numbers become ids."""

from dataclasses import dataclass

from streamdiar import events
from streamdiar.acoustics.content import KINDS
from streamdiar.acoustics.dead_air import DeadAir
from streamdiar.acoustics.repeats import Airing
from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.engine.ids import Ids
from streamdiar.engine.spans import Change

LATE_SAMPLES = 2 * SAMPLE_RATE  # a turn found later than this after its end is a revision


def seconds(samples: int) -> float:
    return samples / SAMPLE_RATE


def in_samples(time: float) -> int:
    return round(time * SAMPLE_RATE)


def _maybe_seconds(samples: int | None) -> float | None:
    return None if samples is None else seconds(samples)


@dataclass
class Announcer:
    prefix: str
    speakers: Ids
    repeats: Ids  # airings and sounds, which are numbered together
    latest_turn_start: int = -1

    def speaker(self, number: int) -> str:
        return self.speakers.name("s", number)

    def speaker_number(self, speaker: str) -> int:
        return self.speakers.number("s", speaker)

    def identities(self, names: dict[int, str | None], now: int) -> list[events.Event]:
        return [
            events.SpeakerIdentified(at=seconds(now), speaker=self.speaker(number), person=person)
            for number, person in names.items()
        ]

    def merge(self, speaker: int, into: int, now: int) -> events.Event:
        return events.SpeakerMerged(
            at=seconds(now), speaker=self.speaker(speaker), into=self.speaker(into)
        )

    def turns(self, changes: list[Change], now: int) -> list[events.Event]:
        """Earlier turns come first, so that one ends before the next starts."""
        news: list[events.Event] = []
        for change in sorted(changes, key=lambda each: each.after.start if each.after else -1):
            name, before, span = f"{self.prefix}-t{change.number}", change.before, change.after
            if span is None:
                news.append(events.TurnRetracted(at=seconds(now), id=name))
                continue
            latest = span.start > self.latest_turn_start and now - span.end < LATE_SAMPLES
            started = before is None and (span.open or latest)
            ended = not span.open and (started or (before is not None and before.open))
            self.latest_turn_start = max(self.latest_turn_start, span.start)
            end = None if span.open else seconds(span.end)
            forms: list[tuple[type[events.TurnEvent], float | None]] = []
            if started:
                forms.append((events.TurnStarted, None))
            if ended:
                forms.append((events.TurnEnded, end))
            news += [
                kind(
                    at=seconds(now),
                    id=name,
                    speaker=self.speaker(span.label),
                    start=seconds(span.start),
                    end=until,
                    confidence=round(span.confidence, 3),
                )
                for kind, until in forms or [(events.TurnRevised, end)]
            ]
        return news

    def content(self, changes: list[Change], now: int) -> list[events.Event]:
        """A run that a vote has absorbed into its neighbour is left with no length."""
        news: list[events.Event] = []
        for change in changes:
            span = change.after or change.before
            assert span is not None
            end = span.as_published()[1] if change.after else span.start
            news.append(
                events.Content(
                    at=seconds(now),
                    id=f"{self.prefix}-c{change.number}",
                    kind=KINDS[span.label],
                    start=seconds(span.start),
                    end=_maybe_seconds(end),
                )
            )
        return news

    def dead_air(self, spells: list[DeadAir], now: int) -> list[events.Event]:
        return [
            events.AlarmRaised(at=seconds(now), kind="dead_air", start=seconds(spell.start))
            if spell.end is None
            else events.AlarmCleared(
                at=seconds(now), kind="dead_air", start=seconds(spell.start), end=seconds(spell.end)
            )
            for spell in spells
        ]

    def repeat(self, airing: Airing, now: int) -> events.Event:
        clip = airing.clip
        return events.Repeat(
            at=seconds(now),
            id=self.repeats.name("r", airing.number),
            clip=clip if isinstance(clip, str) else self.repeats.name("k", clip),
            start=seconds(airing.start),
            end=None if airing.end is None else seconds(min(airing.end, now)),
            first_start=_maybe_seconds(airing.first_start),
            offset=seconds(airing.offset),
            matched=round(airing.matched, 3),
        )
