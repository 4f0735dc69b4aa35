"""Where the engine stands when it makes its decisions."""

from dataclasses import dataclass


@dataclass
class Moment:
    """Positions are samples on the stream's timeline."""

    origin: int  # where this unbroken stretch of audio began
    now: int
    final_before: int  # labels that end before this become final
    oldest: int  # nothing earlier is within the repeat horizon
    ending: bool  # the stretch ends here, so nothing may stay open
    correcting: bool  # an operator is about to correct the labels as they stand
    routine: bool  # time for the upkeep that need not be done at every decision

    @property
    def closing(self) -> bool:
        """Whether no turn may stay open."""
        return self.ending or self.correcting
