"""What a report can be asked."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field


class Question(BaseModel):
    streams: list[str] | None = None
    skip_unknown_streams: bool = False  # another daemon may have them
    start: float | str | None = None
    end: float | str | None = None
    timezone: str = "UTC"
    limit: int | None = Field(default=None, ge=1, le=100_000)
    kind: Literal["talk", "content", "airings", "repeats", "outages"] = "talk"
    by: Literal["person", "tag", "speaker"] = "person"
    # People's keys, tags, speakers, clips or kinds.
    only: list[Annotated[str, Field(max_length=500)]] = []
    detailed: bool = False

    @property
    def most_rows(self) -> int:
        """Of repeated clips, or of one stream's speakers."""
        return self.limit or (20 if self.kind == "repeats" else 1000)

    def wants(self, key: str | None) -> bool:
        return not self.only or key in self.only
