"""Sends a command to a daemon, or carries it out on a state folder that has none."""

import os
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from streamdiar.cli.terminal import BAD_USAGE, FAILURE, fail

_PATIENCE_SECONDS = 60.0  # for a daemon that is starting, or another command, that holds the folder


class Declined(Exception):
    """The command was not carried out, but another may be. The message is one line for the user."""

    def __init__(self, reason: str, code: str) -> None:
        super().__init__(reason)
        self.exit_status = BAD_USAGE if code == "invalid" else FAILURE


def ask(
    command: str, state: Path | None, control: str | None, key: Path | None, /, **arguments: Any
) -> dict[str, Any]:
    """The command's answer. If there is none, print why and exit."""
    try:
        return request(command, state, control, key, **arguments)
    except Declined as error:
        fail(error, error.exit_status)


def request(
    command: str,
    state: Path | None,
    control: str | None,
    key: Path | None,
    /,
    *,
    profile: str | None = None,
    models: Path | None = None,
    **arguments: object,
) -> dict[str, Any]:
    """Like `ask`, but raises Declined if only this command is at fault."""
    if state and control:
        fail("give either --state or --control, not both", BAD_USAGE)
    if not state:
        return _ask_daemon(command, control, key, arguments)
    if os.access(state, os.F_OK) and not os.access(state, os.R_OK):
        fail(
            f"{state}: permission denied; leave out --state to ask this machine's daemon, "
            "or run this as the folder's owner"
        )

    from streamdiar.service.commands import CommandError, commands, execute
    from streamdiar.service.station import StoppedStation
    from streamdiar.store.database import StoreError
    from streamdiar.store.formats import refuse_newer
    from streamdiar.store.lock import FolderBusy, FolderLock, holder

    changes = commands(command)[command].changes
    if not changes and not os.path.lexists(state):
        fail(f"{state}: no such state folder; check the path")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            if endpoint := holder(state):
                return _ask_daemon(command, endpoint, key, arguments, _PATIENCE_SECONDS)
            with ExitStack() as stack:
                if changes:
                    _check_owner(state)
                    refuse_newer(state)
                    stack.enter_context(FolderLock(state))
                return execute(StoppedStation(state, profile or "auto", models), command, arguments)
        except FolderBusy as error:
            if time.monotonic() > deadline:
                fail(error)
        except CommandError as error:
            raise Declined(str(error), error.code) from None
        except StoreError as error:
            fail(error)


def _ask_daemon(
    command: str,
    endpoint: str | None,
    key: Path | None,
    arguments: dict[str, object],
    timeout_seconds: float = 3.0,
) -> dict[str, Any]:
    from streamdiar.client import ClientError, Control, EndpointError, Refused
    from streamdiar.events import ProtocolError

    try:
        return Control(endpoint, timeout_seconds, key=key).request(command, **arguments)
    except EndpointError as error:
        fail(error, BAD_USAGE)
    except Refused as error:
        raise Declined(error.reason, error.code) from None
    except (ClientError, ProtocolError) as error:
        fail(error)


def _check_owner(state: Path) -> None:
    """Files that root made in a service's folder would be closed to the service."""
    if os.geteuid() == 0 and state.exists() and state.stat().st_uid != 0:
        fail(f"{state}: belongs to another user; run this command as that user, with `sudo -u`")
