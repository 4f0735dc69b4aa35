"""Control commands that sum up airtime."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field

from streamdiar.service.commands import Command, InvalidRequest, Request
from streamdiar.service.station import Station
from streamdiar.store.reports import ReportError
from streamdiar.store.reports.building import build_report, unnamed_speakers
from streamdiar.store.reports.questions import Question


class AskReport(Question, Request):
    pass


class Unnamed(Request):
    streams: list[str] | None = None
    start_utc: float | None = None
    end_utc: float | None = None
    limit: int = Field(default=20, ge=1, le=1000)


def report(station: Station, request: AskReport) -> dict[str, Any]:
    with _refusing():
        return build_report(station.folder, request)


def unnamed(station: Station, request: Unnamed) -> dict[str, Any]:
    question = Question(
        streams=request.streams, start=request.start_utc, end=request.end_utc, limit=request.limit
    )
    with _refusing():
        return {"speakers": unnamed_speakers(station.folder, question)}


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ReportError as error:
        raise InvalidRequest(str(error)) from None


COMMANDS = {"report": Command(report, AskReport), "speakers.unnamed": Command(unnamed, Unnamed)}
