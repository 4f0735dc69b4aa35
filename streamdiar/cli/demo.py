"""`streamdiar demo`."""

import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO, Annotated

import typer

from streamdiar.cli.dashboard import require_extra, serve_page
from streamdiar.cli.terminal import clock, until_stopped

RECORDING = Path(__file__).parent / "demo_files" / "demo.opus"

_SILENT_SECONDS = 16
_ENDLESS_BULLETIN = """
[recording]
enabled = true

[[streams]]
name = "bulletin"
source = "-"
"""


def demo(
    speed: Annotated[
        float, typer.Option(metavar="N", help="Play at N times real time; inf for no limit.")
    ] = 1.0,
    dashboard: Annotated[
        bool, typer.Option("--dashboard", help="Show it on the dashboard, until Ctrl-C.")
    ] = False,
    port: Annotated[
        int,
        typer.Option(
            metavar="N", min=0, max=65_535, show_default=False, help="[default: any free one]"
        ),
    ] = 0,
) -> None:
    """Show the daemon at work on a bundled news bulletin."""
    if dashboard:
        _on_dashboard(speed, port)
    else:
        _in_terminal(speed)


def _daemon_command(folder: str, speed: float, *arguments: str) -> list[str]:
    endpoints = [f"--events=ipc://{folder}/e", f"--control=ipc://{folder}/c", f"--speed={speed}"]
    return [sys.executable, "-P", "-m", "streamdiar", "run", *arguments, *endpoints]


def _on_dashboard(speed: float, port: int) -> None:
    require_extra()
    from streamdiar.dashboard.logins import SOCKET_TABLE, Logins
    from streamdiar.dashboard.server import Site
    from streamdiar.store.pcm import BYTES_PER_SECOND, read_pcm

    pcm = read_pcm(RECORDING, most_seconds=60) + bytes(BYTES_PER_SECOND * _SILENT_SECONDS)

    def play_for_ever(pipe: IO[bytes]) -> None:
        with suppress(OSError, ValueError):
            while True:
                pipe.write(pcm)

    print("A bulletin with three synthetic voices plays over and over, with dead air in between.")
    print("Open the address below, and click the stream, then a turn. Ctrl-C stops.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        logins = None if SOCKET_TABLE.exists() else Logins(Path(folder, "logins"))
        if logins:
            print(f"Log in as demo, with the password {logins.add('demo', True)}", flush=True)
        Path(folder, "demo.toml").write_text(_ENDLESS_BULLETIN)
        command = _daemon_command(folder, speed, f"--config={folder}/demo.toml")
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as daemon:
            Thread(target=play_for_ever, args=[daemon.stdin], daemon=True).start()
            try:
                serve_page(
                    Site("127.0.0.1", port, logins), f"ipc://{folder}/e", f"ipc://{folder}/c"
                )
            finally:
                daemon.terminate()


def _in_terminal(speed: float) -> None:
    from streamdiar.cli.narration import narrate
    from streamdiar.client import Subscriber
    from streamdiar.turns import TurnView

    view = TurnView()

    def show_events() -> None:
        while (event := subscriber.receive(0.3)) or daemon.poll() is None:
            if event:
                view.apply(event)
                if line := narrate(event):
                    print(line, flush=True)

    print("A 40-second bulletin with three synthetic voices, and a jingle that airs twice.")
    print(f"To hear it, play {RECORDING}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder, Subscriber(f"ipc://{folder}/e") as subscriber:
        command = _daemon_command(folder, speed, str(RECORDING))
        with subprocess.Popen(command) as daemon:
            try:
                with until_stopped():
                    show_events()
            finally:
                daemon.terminate()  # nothing, unless we were interrupted
            show_events()
    if daemon.returncode > 0:
        raise typer.Exit(daemon.returncode)

    print("\nWho spoke when, with every revision and merge applied:")
    for turn in view.turns():
        print(f"  {clock(turn.start)} to {clock(turn.end)}  {turn.speaker}")
    print("\nNext: `streamdiar run FILE_OR_ADDRESS`, and `streamdiar listen` in another terminal.")
