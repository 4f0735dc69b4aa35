"""The daemon's settings, from a TOML file and the command line. docs/running.md lists them."""

import difflib
import os
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from streamdiar.capture.base import PcmFormat, SourceSpec
from streamdiar.endpoints import DEFAULT_EVENTS
from streamdiar.engine.settings import EngineSettings
from streamdiar.names import distinct, safe_name
from streamdiar.service.security import LocalEndpoint, Security
from streamdiar.store.journal import Retention
from streamdiar.store.recordings import RecordingSettings

Profile = Literal["auto", "builtin", "neural"]

_MOST_BYTES = 1 << 20
_MOST_STREAMS = 2_000  # in a file: `diarize` takes any number of recordings
_MOST_PLACE_CHARACTERS = 8_192
_MOST_NAME_CHARACTERS = 200  # it goes into the names of files
_MOST_PROBLEMS_SHOWN = 5


class ConfigError(Exception):
    """A setting cannot be used. The message is one line for the user."""


def _check_place(place: str | Path) -> str | Path:
    """Not `min_length`, which refuses a file name whose bytes are not UTF-8."""
    if not place:
        raise ValueError("is empty; give a path, an address or a device")
    if len(str(place)) > _MOST_PLACE_CHARACTERS or "\0" in str(place):
        raise ValueError(f"has a NUL or over {_MOST_PLACE_CHARACTERS} characters; write it again")
    return place


_Folder = Annotated[Path, Field(strict=False), AfterValidator(_check_place)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class StreamConfig(_Table):
    source: Annotated[str, AfterValidator(_check_place)]
    name: str | None = Field(None, min_length=1, max_length=_MOST_NAME_CHARACTERS)
    channel: int | None = Field(None, ge=1, le=64)
    rate: int | None = Field(None, ge=4_000, le=768_000)
    channels: int = Field(1, ge=1, le=64)
    format: PcmFormat = "s16le"
    record: bool | None = None

    @property
    def spec(self) -> SourceSpec:
        return SourceSpec(self.source, self.channel, self.rate, self.channels, self.format)


class Config(_Table):
    profile: Profile = "auto"
    models: _Folder | None = None
    state: _Folder | None = None
    events: LocalEndpoint = DEFAULT_EVENTS
    control: LocalEndpoint | None = None
    speed: float = Field(1.0, ge=0.01)
    buffer_seconds: float = Field(60.0, ge=2, le=600)
    repeat_memory_mb: float = Field(960.0, gt=0, allow_inf_nan=False)
    workers: int | None = Field(None, ge=1)
    stuck_seconds: float = Field(10.0, ge=1, le=600)
    metrics_port: int | None = Field(None, ge=1, le=65_535)
    engine: EngineSettings = EngineSettings()
    journal: Retention = Retention()
    recording: RecordingSettings = RecordingSettings()
    security: Security | None = None
    streams: list[StreamConfig] = []

    @model_validator(mode="after")
    def _check_streams(self) -> Self:
        if not self.streams:
            raise ValueError("there is no stream; add a [[streams]] table with a source")
        given = self._given_names()
        if twice := next((name for name in given if given.count(name) > 1), None):
            raise ValueError(f"two streams are named {twice!r}; rename one")
        if sum(stream.spec.kind == "stdin" for stream in self.streams) > 1:
            raise ValueError("standard input can be read only once; give - as one source")
        return self

    def named_streams(self) -> dict[str, StreamConfig]:
        stems = (safe_name(stream.spec.stem) for stream in self.streams if not stream.name)
        unnamed = iter(distinct(stems, reserved=self._given_names()))
        return {
            safe_name(stream.name) if stream.name else next(unnamed): stream
            for stream in self.streams
        }

    def named_sources(self) -> dict[str, SourceSpec]:
        return {name: stream.spec for name, stream in self.named_streams().items()}

    def records(self, stream: StreamConfig) -> bool:
        return self.recording.enabled if stream.record is None else stream.record

    def stream_settings(self) -> EngineSettings:
        """The engine's settings, with no more than one stream's share of the memory budget."""
        share = min(self.engine.repeat_memory_mb, self.repeat_memory_mb / len(self.streams))
        return self.engine.model_copy(update={"repeat_memory_mb": share})

    def _given_names(self) -> list[str]:
        return [safe_name(stream.name) for stream in self.streams if stream.name]


def stream_tables(
    sources: list[str], channel: int | None, rate: int | None, channels: int, pcm_format: PcmFormat
) -> list[dict[str, Any]]:
    """The command line's sources, as the [[streams]] tables that would say the same."""
    shared = {"channel": channel, "rate": rate, "channels": channels, "format": pcm_format}
    return [{"source": source, **shared} for source in sources]


def load_config(path: Path | None, options: Mapping[str, Any]) -> Config:
    """The file's settings, with the command line's `options` over them. None is "not given"."""
    given = {key: value for key, value in options.items() if value is not None}
    settings = _anchor_paths(_read_toml(path), path.parent) if path else {}
    if isinstance(streams := settings.get("streams"), list) and len(streams) > _MOST_STREAMS:
        raise ConfigError(f"{path}: has over {_MOST_STREAMS} streams; divide them among daemons")
    try:
        return Config.model_validate(settings | given)
    except ValidationError as error:
        problems = error.errors()
        # An unknown key is usually the cause of a missing one.
        problems.sort(key=lambda problem: problem["type"] != "extra_forbidden")
        shown = problems[:_MOST_PROBLEMS_SHOWN]
        text = ". ".join(_describe(each, path, given) for each in shown)
        raise ConfigError(text.replace("?. ", "? ")) from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise ConfigError(f"{path}: is over 1 MB; check that it is the configuration")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}; check the path and its permissions") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: is not valid TOML: {error}") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{path}: has a value too deep or too long to read; remove it") from None


def _anchor_paths(settings: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Start relative paths at the file's own folder. What is malformed is left for validation."""
    streams = settings.get("streams")
    places: list[tuple[Any, str]] = [(settings, "models"), (settings, "state")]
    places.append((settings.get("security"), "key"))
    places += [(table, "source") for table in streams] if isinstance(streams, list) else []
    for table, key in places:
        value = table.get(key) if isinstance(table, dict) else None
        if (
            value
            and isinstance(value, str)
            and "\0" not in value
            and SourceSpec(value).kind == "path"
        ):
            table[key] = str(folder / os.path.expanduser(value))  # noqa: PTH111 (never raises)
    return settings


_TABLES: dict[str, type[BaseModel]] = {
    "the top of the file": Config,
    "[engine]": EngineSettings,
    "[journal]": Retention,
    "[recording]": RecordingSettings,
    "[security]": Security,
    "[[streams]]": StreamConfig,
}


def _describe(problem: ErrorDetails, path: Path | None, given: Mapping[str, Any]) -> str:
    place = problem["loc"]
    complaint = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not place:
        return f"{path}: {complaint}" if path else complaint
    if place[0] in given:
        if place[-1] == "source":
            return "a source is empty or too long; check the command's quotes and variables"
        return f"--{place[-1]} {problem['input']} {complaint}"
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in place)[1:]
    if problem["type"] == "extra_forbidden":
        return f"{path}: unknown setting {key}; {_hint(str(place[-1]))}"
    if problem["type"] == "missing":
        return f"{path}: {key} is missing; add it"
    if place[0] == "streams" and problem["type"] in ("list_type", "model_type"):
        return f"{path}: write each stream as a [[streams]] table, with two brackets"
    # The value is left out where it may be an address with a password, or a secret key.
    secret = place[-1] in ("source", "streams") or place[0] == "security"
    value = "" if secret else f" = {reprlib.repr(problem['input'])}"
    return f"{path}: {key}{value} {complaint[0].lower()}{complaint[1:]}"


def _hint(key: str) -> str:
    if homes := [table for table, model in _TABLES.items() if key in model.model_fields]:
        return f"move it to {' or '.join(homes)}"
    names = {name for model in _TABLES.values() for name in model.model_fields}
    if close := difflib.get_close_matches(key.lower(), names, n=1):
        return f"did you mean {close[0]}?"
    return "docs/running.md lists the settings"
