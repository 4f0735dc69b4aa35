"""The routes. docs/http-api.md describes those under /api; those under /page are the page's own."""

import math
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from streamdiar.client import ClientError, Refused
from streamdiar.dashboard.feeds import api_feed, page_feed, read_cursor
from streamdiar.dashboard.guard import Guard, error_reply
from streamdiar.dashboard.hub import Hub
from streamdiar.dashboard.logins import Logins
from streamdiar.store.reports.formats import as_csv

STATIC = Path(__file__).parent / "static"

_LONGEST_AUDIO_SECONDS = 600
_MOST_BODY_BYTES = 16_384
_RECHECK_SECONDS = 2.0
_STATUS_OF_REFUSAL = {"invalid": 400, "forbidden": 403, "failed": 422, "busy": 503}

# What the page may do: the control command, and the only fields that it may fill in.
_CHANGES = {
    "name": ("people.name", {"speaker", "key", "name"}),
    "reassign": ("correct.reassign", {"turn", "to", "why"}),
    "merge": ("correct.merge", {"speaker", "into", "why"}),
    "register": ("clips.add", {"heard", "key"}),
}


def _hub(request: Request, needs_journal: bool = False) -> Hub:
    hub: Hub = request.app.state.hub
    if needs_journal and not hub.has_journal:
        raise HTTPException(404, "a view from NATS has no journal; use that machine's dashboard")
    return hub


def _json(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


def _text(request: Request, name: str) -> str:
    if not (text := request.query_params.get(name)):
        raise HTTPException(400, f"{name} is missing; add {name}=... to the address")
    return text


def _seconds(request: Request, name: str) -> float:
    try:
        if math.isfinite(seconds := float(_text(request, name))) and 0 <= seconds < 1e11:
            return seconds
    except ValueError:
        pass
    raise HTTPException(400, f"{name} is not a time; give Unix seconds, such as 1798761600")


def _sent_events(request: Request, feed: AsyncGenerator[str]) -> Response:
    async def while_allowed() -> AsyncIterator[str]:
        checked = time.monotonic()
        async with aclosing(feed):
            async for text in feed:
                if time.monotonic() > checked + _RECHECK_SECONDS:
                    checked = time.monotonic()
                    if not request.auth():
                        return
                yield text

    unbuffered = {"X-Accel-Buffering": "no"}  # for nginx
    return StreamingResponse(while_allowed(), headers=unbuffered, media_type="text/event-stream")


async def index(request: Request) -> Response:
    return FileResponse(STATIC / "index.html")


async def streams(request: Request) -> Response:
    hub = _hub(request)
    summaries = [stream.summary | stream.pulse() for stream in hub.listed().values()]
    return _json({"connected": hub.connected, "streams": summaries})


async def people(request: Request) -> Response:
    return _json({"people": _hub(request).people})


async def timeline(request: Request, brief: bool = False) -> Response:
    hub, name, start = _hub(request), _text(request, "stream"), _seconds(request, "start")
    stream = hub.streams.get(name)
    if "end" in request.query_params:
        end = _seconds(request, "end")
    else:  # the stream's own present, as a file may run ahead of the clock; and some to spare
        end = max(start, stream.pulse()["utc"] if stream else time.time()) + 3600
    if hub.has_journal:
        reply = await hub.ask("timeline", stream=name, start_utc=start, end_utc=end, brief=brief)
    elif stream and (reply := stream.snapshot() or {}):
        reply["events"] = [
            event
            for event in map(stream.placed, reply["events"])
            if event.get("start_utc", start) <= end and (event.get("end_utc") or end) >= start
        ]
    else:
        raise HTTPException(404, f"{name}: no such stream; see api/streams")
    fields = ("stream", "run", "seq", "events", "tracks", "people")
    return _json({field: reply[field] for field in fields if field in reply})


async def talk_time(request: Request) -> Response:
    query = request.query_params
    if (form := query.get("format", "json")) not in ("json", "csv"):
        raise HTTPException(400, "format is not known; give json or csv")
    report = await _hub(request, needs_journal=True).ask(
        "report",
        kind="talk",
        by=query.get("by", "person"),
        streams=query.getlist("stream") or None,
        start=_seconds(request, "start"),
        end=_seconds(request, "end"),
        timezone=query.get("timezone", "UTC"),
    )
    if form == "json":
        return _json(report)
    download = {"Content-Disposition": 'attachment; filename="talk-time.csv"'}
    # Without a byte-order mark, Excel garbles names that are not ASCII.
    return Response(as_csv(report).encode("utf-8-sig"), headers=download, media_type="text/csv")


async def audio(request: Request) -> Response:
    name, start, end = _text(request, "stream"), *(_seconds(request, n) for n in ("start", "end"))
    if end - start > _LONGEST_AUDIO_SECONDS:
        raise HTTPException(400, f"that is over {_LONGEST_AUDIO_SECONDS} s; use `streamdiar cut`")
    hub = _hub(request, needs_journal=True)
    cut = await hub.ask("recording.cut", stream=name, start_utc=start, end_utc=end)
    return Response(cut["audio"], media_type=cut["media_type"])


async def events(request: Request) -> Response:
    hub = _hub(request)
    text = request.headers.get("last-event-id") or request.query_params.get("cursor")
    try:
        cursors = read_cursor(text) if text and hub.has_journal else {}
    except ValueError:
        raise HTTPException(400, "the cursor is damaged; give a message's whole id") from None
    only = set(request.query_params.getlist("stream")) or None
    return _sent_events(request, api_feed(hub, only, cursors))


async def live(request: Request) -> Response:
    watched = request.query_params.get("stream")
    return _sent_events(request, page_feed(_hub(request), watched, request.user.may_change))


async def _fields(request: Request, allowed: set[str]) -> dict[str, Any]:
    # No form can send this type, and no other site's script without a preflight, which is refused.
    if request.headers.get("content-type") != "application/json":
        raise HTTPException(415, "send a JSON object, as application/json")
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MOST_BODY_BYTES:
            raise HTTPException(413, f"the request is over {_MOST_BODY_BYTES} bytes; send less")
    try:
        fields = from_json(body)
    except ValueError:
        fields = None
    if isinstance(fields, dict) and all(
        name in allowed and isinstance(value, str) for name, value in fields.items()
    ):
        return fields
    raise HTTPException(400, f"send a JSON object with text for {', '.join(sorted(allowed))}")


async def change(request: Request) -> Response:
    if not request.user.may_change:
        raise HTTPException(403, "your login may only read; ask for one made with --change")
    if (action := request.path_params["action"]) not in _CHANGES:
        raise HTTPException(404)
    hub, (command, allowed) = _hub(request, needs_journal=True), _CHANGES[action]
    who = {} if action == "register" else {"who": f"{request.user.name} (dashboard)"}
    reply = await hub.ask(command, **await _fields(request, allowed), **who)
    await hub.read_names()
    return _json(reply)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, Refused):
        error = HTTPException(_STATUS_OF_REFUSAL.get(error.code, 502), error.reason)
    return error_reply(
        error if isinstance(error, HTTPException) else HTTPException(503, str(error))
    )


def make_app(hub: Hub, logins: Logins | None) -> ASGIApp:
    app = Starlette(
        routes=[
            Route("/", index),
            Mount("/static", StaticFiles(directory=STATIC)),
            Route("/api/streams", streams),
            Route("/api/people", people),
            Route("/api/timeline", timeline),
            Route("/api/talk-time", talk_time),
            Route("/api/audio", audio),
            Route("/api/events", events),
            Route("/page/live", live),
            Route("/page/timeline", partial(timeline, brief=True)),
            Route("/page/{action}", change, methods=["POST"]),
        ],
        exception_handlers={HTTPException: _explain, ClientError: _explain},
    )
    app.state.hub = hub
    return Guard(app, logins)
