"""The commands of the control socket. Each module here adds its own, in a table named COMMANDS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from streamdiar.store.database import DamagedFile, StoreError

if TYPE_CHECKING:
    from streamdiar.service.station import Station

# Lightest first: from `naming` on they load the engine, which takes longer than most reports.
_MODULES = (
    *("daemon", "journal", "reports", "recordings"),
    *("naming", "people", "corrections", "clips"),
)


class CommandError(Exception):
    """A command was not carried out. The message is one line for the user."""

    code = "failed"


class InvalidRequest(CommandError):
    """The request is not one that any daemon would carry out."""

    code = "invalid"


class Request(BaseModel):
    """A command's arguments."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


@dataclass(frozen=True)
class Command:
    handler: Callable[["Station", Any], dict[str, Any]]
    request: type[Request] = Request
    changes: bool = False  # needs the right to change, and runs alone
    quick: bool = False  # subscribers depend on it, so it never waits behind a slow command


_loaded: dict[str, Command] = {}


@cache
def commands(wanted: str | None = None) -> Mapping[str, Command]:
    """All of them, or at least the one that is wanted."""
    for module in _MODULES:
        if wanted not in _loaded:
            _loaded.update(import_module(f"{__name__}.{module}").COMMANDS)
    return _loaded


def execute(station: "Station", name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check the arguments and run the command, on a daemon or on a stopped state folder."""
    command = commands(name)[name]
    try:
        request = command.request.model_validate(arguments)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))[:100]
        complaint = problem["msg"].removeprefix("Value error, ")
        raise InvalidRequest(": ".join(filter(None, (name, place, complaint)))) from None
    try:
        return command.handler(station, request)
    except StoreError as error:
        if isinstance(error, DamagedFile):
            station.note_damage(error)
        raise CommandError(str(error)) from None
