"""Decides who it is that talks over a speaker."""

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.engine.moment import Moment
from streamdiar.engine.spans import Span, within
from streamdiar.speakers.clusterer import Clusterer
from streamdiar.speakers.member import Member
from streamdiar.speakers.names import Names

REACH = 20 * SAMPLE_RATE
NAMED_REACH = SAMPLE_RATE  # from further off it is too much of a guess to bear a name
AWAITED_CONFIDENCE = 0.25


def second_voices(
    members: list[Member],
    shown: list[Span],
    clusterer: Clusterer,
    names: Names,
    moment: Moment,
) -> list[tuple[int, Span]]:
    """Each overlap's second voice, with the index of its piece. `shown` are the first voices.

    It is most often whoever spoke just before, or speaks next. If there is nobody, but the next
    speaker may come yet, the clusterer keeps an id for them, for as long as they may.
    """
    lately = moment.now if moment.closing else moment.now - REACH
    overlaps = [(index, *each) for index, member in enumerate(members) for each in member.overlaps]
    if clusterer.awaited in names.persons or all(end <= lately for *_, end in overlaps):
        clusterer.stop_awaiting(clusterer.awaited)  # or a stranger would get that id, or that name
    voices = []
    for index, start, end in overlaps:
        first_voice = shown[index].label
        others = [
            (max(span.start - end, start - span.end), span)
            for span in within(shown, start - REACH, end + REACH)
            if span.label != first_voice
        ]
        if others:
            distance, nearest = min(others, key=lambda each: each[0])
            if distance <= NAMED_REACH or not names.persons.get(nearest.label):
                voices.append((index, Span(start, end, nearest.label, nearest.confidence / 2)))
        elif end > lately and (awaited := clusterer.await_voice()) != first_voice:
            voices.append((index, Span(start, end, awaited, AWAITED_CONFIDENCE)))
    return voices
