"""The engine: audio in, events out, with no sockets, threads, files or clock."""

import secrets
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamdiar import events
from streamdiar.acoustics.features import usable
from streamdiar.acoustics.hearing import Hearing
from streamdiar.acoustics.repeats import Airing, Clip
from streamdiar.acoustics.units import SAMPLE_RATE, STEP_SAMPLES, Floats
from streamdiar.engine import commands, resuming, snapshot
from streamdiar.engine.announcer import seconds
from streamdiar.engine.corrections import follow
from streamdiar.engine.models import load_models
from streamdiar.engine.moment import Moment
from streamdiar.engine.saved import SavedHistory, SavedSpeakers
from streamdiar.engine.settings import EngineSettings
from streamdiar.engine.stages import Stage, Work, complete
from streamdiar.engine.state import State
from streamdiar.speakers.finder import Models
from streamdiar.speakers.people import People, Voiceprint

DECISIONS_PER_ROUTINE = 4
STEPS_AT_ONCE = 10  # whose features still fit in the cache
TIDYING_SAMPLES = 3600 * SAMPLE_RATE


class Diarizer:
    """Diarizes one stream of 16 kHz mono audio. The same audio gives the same events, however cut.

    Ids begin with `id_prefix`, random by default. The timeline begins at sample `start`.
    """

    def __init__(
        self,
        models: Models | None = None,
        settings: EngineSettings | None = None,
        id_prefix: str | None = None,
        start: int = 0,
    ) -> None:
        self._models = models or load_models()
        self._settings = settings or EngineSettings()
        self._people: People | None = None
        prefix = id_prefix or secrets.token_hex(6)
        self._state = State.fresh(self._models, self._settings, prefix, start)

    @property
    def now(self) -> float:
        """Seconds on the timeline that have been analysed or skipped."""
        return seconds(self._state.position)

    @property
    def final_before(self) -> float:
        """Only merges and operators change labels before this time."""
        return seconds(self._state.final_before)

    @property
    def speaker_count(self) -> int:
        return len(self._state.turns.clusterer.roster.ids)

    def push(self, samples: ArrayLike) -> list[events.Event]:
        """Take any number of samples, nominally from -1 to 1. NaN and infinity count as silence."""
        return complete(self.push_in_stages(samples))

    def push_in_stages(self, samples: ArrayLike) -> Work[list[events.Event]]:
        """`push`, in turns with other engines. Call nothing else until it is done."""
        given = np.asarray(samples)
        if given.ndim != 1 or given.dtype.kind != "f":
            raise ValueError(
                f"samples must be one channel of floats, not {given.dtype} {given.shape}"
            )
        audio = np.concatenate([self._state.pending, usable(given)], dtype=np.float32)
        whole = len(audio) - len(audio) % STEP_SAMPLES
        self._state.pending = audio[whole:].copy()
        steps, news = audio[:whole].reshape(-1, STEP_SAMPLES), []
        for first in range(0, len(steps), STEPS_AT_ONCE):
            block = steps[first : first + STEPS_AT_ONCE]
            for step in zip(block, *self._state.hearing.analyse(block), strict=True):
                news += yield from self._step(*step)
        return news

    def skip(self, samples: int, reason: str) -> list[events.Event]:
        """Pass over lost audio. Whatever is open ends before the gap."""
        if samples < 0:
            raise ValueError(f"cannot skip {samples} samples: the timeline never runs backwards")
        if samples == 0:
            return []
        news = self._break_off(samples, self._revisable_from())
        start = seconds(self._state.position - samples)
        return [*news, events.Gap(at=self.now, start=start, end=self.now, reason=reason)]

    def apply(self, command: commands.Command) -> list[events.Event]:
        state = self._state
        match command:
            case commands.AddClip(clip):
                return self._note(state.repeats.add_clip(clip))
            case commands.RemoveClip(key):
                return self._note(state.repeats.remove_clip(key))
            case commands.SetClips(clips):
                return self._note(state.repeats.set_clips(clips))
            case commands.SetPeople(people):
                return self._set_people(people)
            case commands.Economise(on):
                state.economising = on and self._models.neural is not None
                return []
            case commands.LimitHistory(megabytes):
                wanted = state.settings | {"repeat_memory_mb": megabytes}
                self._settings, state.settings = EngineSettings.model_validate(wanted), wanted
                state.repeats.set_horizon(self._settings.horizon_samples)
                return []
            case commands.Settle(until):
                return self._settle() if state.turns.may_change(until * SAMPLE_RATE) else []
        if not isinstance(command, commands.Correction):
            raise TypeError(f"{command!r} is not a command")
        news = self._settle() if isinstance(command, commands.Erase) else []
        follow(command, state)
        return news

    def voiceprint(self, speaker: str) -> Voiceprint | None:
        """To enrol a speaker who has been heard; None if the voice is not known."""
        return SavedSpeakers.of(self._state).voiceprint(speaker)

    def heard_clip(self, key: str, kind: str, clip: str) -> Clip | None:
        """To register sound that was heard twice; None if it has left the horizon."""
        return SavedHistory.of(self._state).heard_clip(key, kind, clip)

    def finish(self) -> list[events.Event]:
        """Close whatever is open, and make every label final."""
        state = self._state
        news = self._break_off(0, state.position + len(state.pending))
        state.final_before = state.position
        return news

    def save(self) -> bytes:
        """The whole state but the enrolled people, for `restore`."""
        return snapshot.dump(self._state)

    @classmethod
    def restore(cls, data: bytes, models: Models | None = None) -> "Diarizer":
        """Carry on from `save`, with the same profile, or raise SnapshotError."""
        state = snapshot.load(data, State)
        engine = cls(
            models or load_models(state.profile), EngineSettings.model_validate(state.settings)
        )
        if engine._models.profile != state.profile:
            raise snapshot.SnapshotError(
                f"the state was saved by the {state.profile} profile: restore it with that"
            )
        if engine._models.voiceprint_digests != state.voiceprint_digests:
            raise snapshot.SnapshotError(
                "the state's voiceprints were made by another model: restore it with that"
            )
        engine._state = state
        return engine

    def save_speakers(self) -> bytes:
        return snapshot.dump(SavedSpeakers.of(self._state))

    def save_history(self) -> bytes:
        return snapshot.dump(SavedHistory.of(self._state))

    @classmethod
    def resume(
        cls,
        models: Models,
        settings: EngineSettings,
        start: int,
        speakers: SavedSpeakers | None,
        history: SavedHistory | None,
        since: Iterable[events.Event | commands.Correction] = (),
    ) -> "Diarizer":
        """Begin at sample `start`, knowing what an earlier engine saved. This uses the saves up.

        `since` holds, in order, what was published and corrected after the older of the two.
        Speakers that do not fit the models are left out, and so is a history later than `start`.
        """
        engine = cls(models, settings, start=start)
        if speakers and speakers.fits(models):
            resuming.take_speakers(speakers, engine._state)
        if history and history.position <= start:
            resuming.take_history(history, engine._state)
        resuming.catch_up(since, engine._state)
        return engine

    def _set_people(self, people: People) -> list[events.Event]:
        if people.model != self._models.naming_model:
            raise ValueError("these people's voiceprints are for another model: enrol them again")
        state, self._people = self._state, people if people.keys else None
        names = state.turns.recognise(state.recogniser(people), everyone=True)
        return state.announcer.identities(names, state.position)

    def _settle(self) -> list[events.Event]:
        news = complete(self._decide(self._revisable_from(), correcting=True))
        self._state.turns.timeline.seal()
        return news

    def _step(self, samples: Floats, power: Floats, banks: Floats) -> Work[list[events.Event]]:
        yield Stage.FINGERPRINT
        state, start = self._state, self._state.position
        state.position += STEP_SAMPLES
        state.hearing.advance(banks)
        state.turns.finder.push(samples)
        news = self._note(state.repeats.push(power, state.speech_heard))
        if not state.repeats.matching:
            state.votes.note_mismatch(start, state.position)
        elif state.repeats.echo is not None:
            state.votes.note_echo(start, state.position)
        if state.hearing.now % self._models.tuning.decision_ticks == 0:
            news += yield from self._decide(self._revisable_from())
        dead_air = state.dead_air.push(samples, start, state.speech_heard)
        return news + state.announcer.dead_air(dead_air, state.position)

    def _revisable_from(self) -> int:
        return self._state.position - int(self._models.tuning.revisable_seconds * SAMPLE_RATE)

    def _break_off(self, lost: int, final_before: int) -> list[events.Event]:
        """End an unbroken stretch of audio. Its last part of a step takes the labels before it."""
        state = self._state
        end = state.position = state.position + len(state.pending)
        news = self._note(state.repeats.finish()) + complete(
            self._decide(final_before, ending=True)
        )
        news += state.announcer.dead_air(state.dead_air.restart(end, end + lost), end)
        state.origin = state.position = end + lost
        state.repeats.skip(state.position - state.repeats.position)
        state.pending, state.hearing = state.pending[:0], Hearing()
        state.speech_heard = False
        return news

    def _decide(
        self, final_before: int, ending: bool = False, correcting: bool = False
    ) -> Work[list[events.Event]]:
        yield Stage.CONTENT
        state, models = self._state, self._models
        hearing, votes, turns, content = state.hearing, state.votes, state.turns, state.content
        hearing.classify(models.builtin)
        state.speech_heard = hearing.speech_lately()
        moment = Moment(
            origin=state.origin,
            now=state.position,
            final_before=final_before,
            oldest=state.position - state.repeats.horizon_samples,
            ending=ending,
            correcting=correcting,
            routine=ending
            or hearing.now % (DECISIONS_PER_ROUTINE * models.tuning.decision_ticks) == 0,
        )
        news = state.announcer.content(content.update(hearing, votes, moment), moment.now)
        news += yield from self._decide_turns(
            replace(moment, final_before=moment.now) if correcting else moment
        )
        if moment.routine:
            turns.clusterer.forget_beyond(self._settings.max_speakers)
            state.final_before = max(
                state.final_before, min(turns.final_before, content.final_before)
            )
            votes.forget(state.final_before, moment.oldest)
            if moment.now - state.tidied_at >= TIDYING_SAMPLES:
                state.tidy()
        return news

    def _decide_turns(self, moment: Moment) -> Work[list[events.Event]]:
        state, tuning = self._state, self._models.tuning
        turns, announcer = state.turns, state.announcer
        resting = state.economising or state.repeats.echo is not None
        yield Stage.VOICES
        activity = turns.finder.listen(state.hearing, self._models, resting, moment.closing)
        yield Stage.PIECES
        turns.hear(activity, state.hearing, self._models, moment, resting)
        yield Stage.TURNS
        recogniser = state.recogniser(self._people) if self._people else None
        merges, names = turns.review(state.votes, state.content, tuning, moment, recogniser)
        if recogniser:
            names |= turns.recognise(recogniser)
        return [
            *(announcer.merge(speaker, into, moment.now) for speaker, into in merges),
            *announcer.turns(turns.publish(state.votes, tuning, moment), moment.now),
            *announcer.identities(names, moment.now),
        ]

    def _note(self, airings: list[Airing]) -> list[events.Event]:
        state = self._state
        for airing in airings:
            state.votes.note(airing)
            state.turns.unreviewed = True
        return [state.announcer.repeat(airing, state.position) for airing in airings]
