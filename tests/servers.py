"""Real senders of live audio, all on loopback."""

import base64
import functools
import http.server
import itertools
import os
import re
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from processes import PATIENCE_SECONDS, background, free_port, wait_for

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ICECAST_STARTS = 10


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pulseaudio(folder):
    """Yields the environment in which the card "pulse" hears what is played into the sink "air"."""
    environment = os.environ | {
        "HOME": str(folder),
        "XDG_RUNTIME_DIR": str(folder),
        "PULSE_SERVER": f"unix:{folder}/pulse.socket",
        "PULSE_SOURCE": "air.monitor",
    }
    server = ["pulseaudio", "-n", "--daemonize=no", "--exit-idle-time=-1", "--disable-shm"]
    server += ["-L", "module-null-sink sink_name=air rate=48000 norewinds=1"]
    server += ["-L", f"module-native-protocol-unix socket={folder}/pulse.socket"]
    (folder / "pulse.socket").unlink(missing_ok=True)
    with background(server, env=environment, **QUIET):
        wait_for((folder / "pulse.socket").exists)
        yield environment


def play(path, environment):
    """Start playing a file of 16 kHz stereo float32 into the sink."""
    player = ["pacat", "-d", "air", "--raw", "--format=float32le", "--rate=16000", "--channels=2"]
    return background([*player, str(path)], env=environment)


@contextmanager
def icecast(folder, port=None):
    """Yields the address of a mount, and the connection that feeds it MP3."""
    port = port or free_port()
    folder.chmod(0o755)
    # Icecast refuses to run as root.
    owner = "<changeowner><user>nobody</user><group>nogroup</group></changeowner>"
    (folder / "icecast.xml").write_text(f"""<icecast>
        <listen-socket><port>{port}</port><bind-address>127.0.0.1</bind-address></listen-socket>
        <authentication><source-password>test</source-password></authentication>
        <limits><source-timeout>90</source-timeout></limits>
        <paths><logdir>{folder}</logdir><webroot>{folder}</webroot></paths>
        <logging><errorlog>-</errorlog><accesslog>-</accesslog></logging>
        <security>{owner if os.geteuid() == 0 else ""}</security>
    </icecast>""")
    # On a busy machine, Icecast 2.4 now and then crashes if a source comes as it starts.
    for _ in range(ICECAST_STARTS):
        with background(["icecast2", "-c", folder / "icecast.xml"], **QUIET) as server:
            wait_for(lambda: _listening(port) or server.poll() is not None)
            time.sleep(0.3)  # it listens before its threads are ready for a source
            with socket.socket() as feed:
                if (reply := _log_in_as_source(feed, port)) and server.poll() is None:
                    assert b" 200 " in reply, reply
                    yield f"http://127.0.0.1:{port}/radio.mp3", feed
                    return
    raise AssertionError(f"icecast2 took no source in {ICECAST_STARTS} starts")


def _log_in_as_source(feed, port):
    with suppress(ConnectionError):
        feed.settimeout(PATIENCE_SECONDS)
        feed.connect(("127.0.0.1", port))
        feed.sendall(
            b"PUT /radio.mp3 HTTP/1.1\r\nContent-Type: audio/mpeg\r\nAuthorization: Basic "
            + base64.b64encode(b"source:test")
            + b"\r\n\r\n"
        )
        return feed.recv(1_000)
    return b""


@contextmanager
def trickle(send, pieces, seconds_each):
    """Send the pieces at a steady pace, from another thread."""
    stopped = threading.Event()

    def run():
        began = time.monotonic()
        for count, piece in enumerate(pieces, 1):
            if stopped.wait(began + count * seconds_each - time.monotonic()):
                return
            send(piece)

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


@contextmanager
def sender(serve, port=0):
    """An address at which `serve(send, number)` answers each connection, with no length."""
    numbers = itertools.count()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline().strip():
                pass
            with suppress(ConnectionError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
                serve(self.wfile.write, next(numbers))

    with _serving(http.server.ThreadingHTTPServer(("127.0.0.1", port), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}/radio"


@contextmanager
def _serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(http.server.SimpleHTTPRequestHandler):
    """Serves files. Under /live/ it does not say how long they are.

    /moved/A+B leads to /A/B, /private/ needs the login me:s/c@ret, and only /ranged/ sends ranges.
    """

    def do_GET(self):
        login = "Basic " + base64.b64encode(b"me:s/c@ret").decode()
        if self.path.startswith("/moved/"):
            status, header = 302, ("Location", self.path.removeprefix("/moved").replace("+", "/"))
        elif self.path.startswith("/private/") and self.headers["Authorization"] != login:
            status, header = 401, ("WWW-Authenticate", 'Basic realm="test"')
        elif self.path.startswith("/ranged/") and self.path.endswith(".ts"):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.end_headers()
            data = Path(self.translate_path(self.path)).read_bytes()
            return self.wfile.write(data[first : last + 1])
        else:
            return super().do_GET()
        self.send_response(status)
        self.send_header(*header)
        return self.end_headers()

    def translate_path(self, path):
        return super().translate_path(re.sub("^/(live|private|ranged)", "", path))

    def send_header(self, keyword, value):
        if not (keyword == "Content-Length" and self.path.startswith("/live/")):
            super().send_header(keyword, value)

    def log_message(self, *_):
        pass


def make_certificate(folder, require):
    """A file with a key and its self-signed certificate, for localhost."""
    require(shutil.which("openssl"), "needs openssl")
    pem = folder / "server.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    pem.write_bytes(subprocess.check_output([*request, "-keyout", "-"], stderr=subprocess.DEVNULL))
    return pem


@contextmanager
def web_server(folder, certificate=None):
    handler = functools.partial(_Handler, directory=folder)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    if certificate:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    with _serving(server):
        yield f"{'https://localhost' if certificate else 'http://127.0.0.1'}:{server.server_port}"
