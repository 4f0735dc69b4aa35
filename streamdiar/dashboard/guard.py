"""What every request must pass, and the headers that every reply carries."""

import ipaddress
import logging
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamdiar.dashboard.logins import LoginError, Logins, Viewer, is_ours, own_name

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_ASK_FOR_LOGIN = {"WWW-Authenticate": 'Basic realm="streamdiar", charset="UTF-8"'}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip", "via")


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def error_reply(error: HTTPException) -> Response:
    return JSONResponse({"error": error.detail}, error.status_code, error.headers)


def _from_another_site(request: Request) -> bool:
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        link = headers.get("sec-fetch-dest") == "document" and request.method == "GET"
        return site not in ("same-origin", "none") and not (link and request.scope["path"] == "/")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _asks_for_loopback(request: Request) -> bool:
    try:
        return is_loopback(urlsplit(f"//{request.headers.get('host', '')}").hostname)
    except ValueError:
        return False


class Guard:
    """Lets a request through with its `Viewer` as `request.user`, or refuses it.

    A reply that goes on for long calls `request.auth()` to learn whether its login still holds.
    """

    def __init__(self, app: ASGIApp, logins: Logins | None) -> None:
        self._app = app
        self._logins = logins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        request = Request(scope)
        scope["auth"] = lambda: self._logins is None or self._still_valid(request)
        try:
            scope["user"] = await run_in_threadpool(self._viewer, request)
        except HTTPException as error:
            await error_reply(error)(scope, receive, send_with_headers)
        else:
            await self._app(scope, receive, send_with_headers)

    def _still_valid(self, request: Request) -> bool:
        try:
            return bool(self._viewer(request) == request.user)
        except HTTPException:
            return False

    def _viewer(self, request: Request) -> Viewer:
        if _from_another_site(request):
            raise HTTPException(403, "another site may not use this dashboard; open it directly")
        if self._logins:
            # A browser sends a login only to the origin it was given for: any host name will do.
            try:
                viewer = self._logins.viewer(request.headers.get("authorization", ""))
            except LoginError as error:
                log.error("%s", error)
                raise HTTPException(503, "the logins cannot be read; see the log") from None
            if not viewer:
                raise HTTPException(401, "a login is needed", _ASK_FOR_LOGIN)
            return viewer
        # A site can point its own name at 127.0.0.1, and a proxy can speak for anyone.
        if not _asks_for_loopback(request) or any(h in request.headers for h in _PROXY_HEADERS):
            raise HTTPException(
                403, "this dashboard answers only as localhost; start it with --logins to share it"
            )
        if request.scope["path"].startswith("/static/"):
            return Viewer("", may_change=False)  # no secrets, and the next check takes some 5 ms
        # Any local user can reach a port, but the control socket's rights are not any user's.
        if not is_ours(request.scope["client"], request.scope["server"]):
            raise HTTPException(
                403, "this dashboard is another user's; they can share it with --logins"
            )
        return Viewer(own_name(), may_change=True)
