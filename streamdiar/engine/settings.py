"""What an operator may set in the engine."""

from pydantic import BaseModel, ConfigDict, Field

from streamdiar.acoustics.repeats import horizon_hours_within
from streamdiar.acoustics.units import SAMPLE_RATE


class EngineSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    dead_air_seconds: float = Field(default=10, ge=1, le=86_400)
    dead_air_level_db: float = Field(default=-45, ge=-120, lt=0)
    repeat_horizon_hours: float = Field(default=48, gt=0, le=336)
    repeat_memory_mb: float = Field(default=80, gt=0, le=1e6)
    max_speakers: int = Field(default=1000, ge=2, le=100_000)

    @property
    def effective_horizon_hours(self) -> float:
        """The repeat horizon, shortened if it does not fit `repeat_memory_mb`."""
        return min(self.repeat_horizon_hours, horizon_hours_within(self.repeat_memory_mb))

    @property
    def horizon_samples(self) -> int:
        return int(self.effective_horizon_hours * 3600 * SAMPLE_RATE)

    @property
    def horizon_shortfall(self) -> str | None:
        """What to tell the operator, if the horizon had to be shortened."""
        if self.effective_horizon_hours == self.repeat_horizon_hours:
            return None
        return (
            f"repeats are found over {self.effective_horizon_hours:.3g} h, "
            f"not {self.repeat_horizon_hours:g} h, as each stream has "
            f"{self.repeat_memory_mb:.3g} MB for them; raise repeat_memory_mb for more"
        )
