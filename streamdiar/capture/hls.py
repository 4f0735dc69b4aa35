"""Fetching for FFmpeg's HLS demuxer, which would not check the certificates of segments."""

import http.client
import io
import re
import ssl
import string
import tempfile
import urllib.request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, urljoin

import av

from streamdiar.capture.base import STALL_SECONDS

_PLAYLIST = b"#EXTM3U"
_LINKS = re.compile(r'(?<=URI=")[^"\n]+|^[^#\s][^\r\n]*', re.MULTILINE)
_ENCRYPTED = "crypto+"
_MOST_BYTES = 256 << 20


def is_playlist(head: bytes) -> bool:
    return head.startswith(_PLAYLIST)


class Fetcher:
    """An `io_open` for `av.open`. The login goes to the playlist's own host alone."""

    def __init__(self, address: str, login: str | None) -> None:
        self.error: OSError | av.FFmpegError | None = None  # after which every file is empty
        self._address = address
        logins = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        if login:
            user, _, password = login.partition(":")
            logins.add_password(None, urljoin(address, "/"), user, password)
        self._opener = urllib.request.build_opener(
            urllib.request.HTTPSHandler(context=ssl.create_default_context()),
            urllib.request.HTTPBasicAuthHandler(logins),
            urllib.request.HTTPCookieProcessor(),
        )
        self._opener.addheaders = [("User-Agent", "streamdiar")]

    def __call__(self, url: str, _flags: int, options: dict[str, str]) -> io.BytesIO:
        try:
            data = b"" if self.error else self._get(url.removeprefix(_ENCRYPTED), options)
            if data and url.startswith(_ENCRYPTED):
                data = _decrypt(data, options)
        except (OSError, av.FFmpegError) as error:
            # Not raised: FFmpeg would go on to the next segment, and PyAV print a traceback.
            self.error, data = error, b""
        return io.BytesIO(data)

    def _get(self, url: str, options: dict[str, str]) -> bytes:
        if not url.lower().startswith(("http://", "https://", "data:")):
            raise OSError(0, "its playlist names something that is not a web address")
        headers = {}
        if "end_offset" in options:
            headers["Range"] = f"bytes={options.get('offset', 0)}-{int(options['end_offset']) - 1}"
        try:
            request = urllib.request.Request(quote(url, string.punctuation), headers=headers)
            with self._opener.open(request, timeout=STALL_SECONDS) as response:
                if headers and response.status != http.HTTPStatus.PARTIAL_CONTENT:
                    raise OSError(0, "the server does not send the byte ranges in its playlist")
                data: bytes = response.read(_MOST_BYTES + 1)
        except HTTPError as error:
            error.close()
            if error.code in (404, 410) and url != self._address:
                return b""  # a segment that is gone leaves a hole
            raise OSError(0, f"Server returned {error.code}") from None
        except URLError as error:
            raise error.reason if isinstance(error.reason, OSError) else OSError() from None
        except (http.client.HTTPException, ValueError):  # their text may quote the address
            raise OSError(0, "the server's answer is not valid HTTP") from None
        if len(data) > _MOST_BYTES:
            raise OSError(0, f"a segment is over {_MOST_BYTES >> 20} MiB")
        if not is_playlist(data):
            return data
        # FFmpeg cannot know where a redirection led, and links start from there.
        text = data.decode(errors="replace")
        return _LINKS.sub(lambda link: urljoin(response.url, link[0].strip()), text).encode()


def _decrypt(data: bytes, options: dict[str, str]) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        secrets = {name: options[name] for name in ("key", "iv")}
        with av.open(f"crypto:{file.name}", format="data", container_options=secrets) as plain:
            return b"".join(map(bytes, plain.demux()))
