"""What a report can be asked."""

from typing import Literal

from pydantic import BaseModel, Field


class Scope(BaseModel):
    streams: list[str] | None = None
    skip_unknown_streams: bool = False  # another daemon may have them
    start: float | str | None = None
    end: float | str | None = None
    timezone: str = "UTC"
    limit: int = Field(default=20, ge=1, le=10_000)


class Question(Scope):
    kind: Literal["talk", "content", "airings", "repeats", "outages"] = "talk"
    by: Literal["person", "tag", "speaker"] = "person"
    only: list[str] = []  # people's keys, tags, speakers, clips or kinds
    detailed: bool = False

    def wants(self, key: str | None) -> bool:
        return not self.only or key in self.only
