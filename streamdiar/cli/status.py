"""`streamdiar status` and `streamdiar reload`."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer

from streamdiar.cli import options
from streamdiar.cli.station import ask
from streamdiar.cli.terminal import clock, printable


def status(
    state: options.State = None,
    control: options.Control = None,
    key: options.Key = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole answer.")] = False,
) -> None:
    """Ask a running daemon for its streams, their lag and their alarms."""
    answer = ask("status", state, control, key)
    if as_json:
        print(json.dumps(answer))
        return
    print(
        printable(
            f"profile {answer['profile']}; events on {answer['events']}; "
            f"workers: {len(answer['workers'])}, replaced: {answer['worker_restarts']}"
        )
    )
    for stream in answer["streams"]:
        print(printable(_line(stream)))


def reload(
    state: options.State = None, control: options.Control = None, key: options.Key = None
) -> None:
    """Have a running daemon read its configuration again. A bad one is refused."""
    answer = ask("reload", state, control, key)
    titles = {
        "added": "added",
        "removed": "removed",
        "restarted": "restarted",
        "needs_restart": "unchanged until the daemon is restarted",
    }
    changes = [f"{title}: {', '.join(answer[of])}" for of, title in titles.items() if answer[of]]
    print(printable("; ".join(["reloaded", *changes])))


def _line(stream: Mapping[str, Any]) -> str:
    alarms = f", ALARM {' '.join(stream['alarms'])}" if stream["alarms"] else ""
    return (
        f"{stream['name']}: {stream['state']} at {clock(stream['at'])}{alarms}, "
        f"lag {stream['lag']:.1f} s, dropped {stream['dropped']:.1f} s, "
        f"speakers {stream['speakers']}; {stream['error'] or stream['outage'] or stream['source']}"
    )
