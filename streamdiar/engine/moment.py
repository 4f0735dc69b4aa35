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
    closing: bool  # no turn may stay open: the stretch ends, or they are to be corrected
    routine: bool  # time for the upkeep that need not be done at every decision
