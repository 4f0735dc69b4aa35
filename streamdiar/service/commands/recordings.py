"""`recording.cut`. docs/recording.md describes it."""

from typing import Any, Self

from pydantic import Field, model_validator

from streamdiar.service.commands import Command, CommandError, Request
from streamdiar.service.commands.fields import Id
from streamdiar.service.station import Station
from streamdiar.store.journal import read_journal
from streamdiar.store.recordings import cut_range
from streamdiar.store.recordings.cutting import AudioFormat

_MEDIA_TYPES = {"opus": "audio/ogg", "wav": "audio/wav"}
_WAYS = ({"id"}, {"stream", "start", "end"}, {"stream", "start_utc", "end_utc"})


class CutRequest(Request):
    id: Id | None = None
    stream: Id | None = None
    start: float | None = None
    end: float | None = None
    start_utc: float | None = None
    end_utc: float | None = None
    margin: float = Field(0.0, ge=0, le=600)
    format: AudioFormat = "opus"

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.model_dump(exclude={"margin", "format"}, exclude_none=True).keys() not in _WAYS:
            raise ValueError("give an id, or a stream with start and end, or start_utc and end_utc")
        return self


def cut(station: Station, request: CutRequest) -> dict[str, Any]:
    utc = request.start_utc is not None
    stream = request.stream
    start, end = (request.start_utc, request.end_utc) if utc else (request.start, request.end)
    if request.id is not None:
        with read_journal(station.folder) as journal:
            span = journal.span(request.id)
        if span is None:
            raise CommandError(
                f"{request.id}: is not a turn or an airing in the journal; "
                "take an id from an event or a detailed report"
            )
        stream, start, end = span.stream, span.start, span.at if span.end is None else span.end
    assert stream is not None and start is not None and end is not None
    if start < end:
        start, end = max(0.0, start - request.margin), end + request.margin
    result = cut_range(station.folder, stream, start, end, utc=utc, form=request.format)
    return {"stream": stream, "media_type": _MEDIA_TYPES[request.format], **vars(result)}


COMMANDS = {"recording.cut": Command(cut, CutRequest)}
