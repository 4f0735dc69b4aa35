"""`streamdiar diarize`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from streamdiar.cli import methods, options
from streamdiar.cli.terminal import (
    BAD_USAGE,
    FAILURE,
    clock,
    fail,
    interrupt_on_sigterm,
    printable,
    say,
)
from streamdiar.names import distinct


def diarize(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE", help="Recordings, their addresses, or - for stdin."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write STEM.jsonl and STEM.rttm.")
    ],
    method: methods.Name = "online",
    subspaces: methods.Subspaces = None,
    bic_lambda: methods.Lambda = None,
    occupancy: methods.Occupancy = False,
    as_printed: methods.AsPrinted = False,
    config_file: options.ConfigFile = None,
    state: options.State = None,
    profile: options.Profile = None,
    models: options.Models = None,
    channel: options.Channel = None,
    rate: options.Rate = None,
    channels: options.Channels = 1,
    pcm_format: options.Format = "s16le",
) -> None:
    """Write the events and turns of recordings, at full speed."""
    methods.check(
        method,
        {
            "--subspaces": subspaces,
            "--lambda": bic_lambda,
            "--occupancy": occupancy,
            "--as-printed": as_printed,
            "--config": config_file,
            "--state": state,
            "--models": models,
            "--profile neural": profile == "neural",
        },
    )
    from streamdiar.capture import SourceError
    from streamdiar.capture.sources import open_recording
    from streamdiar.engine import ModelError
    from streamdiar.service.batch import write_batch_result, write_results
    from streamdiar.service.config import ConfigError, load_config, stream_tables
    from streamdiar.service.engines import EngineFactory
    from streamdiar.store.database import StoreError
    from streamdiar.store.enrolment import check_model

    interrupt_on_sigterm()
    batch = methods.batch_method(method, subspaces, bic_lambda, occupancy, as_printed)
    profile = "builtin" if batch else profile
    streams = stream_tables(files, channel, rate, channels, pcm_format)
    given = {"streams": streams, "state": state, "profile": profile, "models": models}
    try:
        config = load_config(config_file, given)
        if config.state and not os.path.lexists(config.state):
            fail(f"{config.state}: no such state folder; `streamdiar clips add` makes it")
        factory = EngineFactory(config.profile, config.models, config.engine, config.state)
        if config.state and (warning := check_model(config.state, factory.models)):
            say(warning)
        out.mkdir(parents=True, exist_ok=True)
    except ConfigError as error:
        fail(error, BAD_USAGE)
    except (ModelError, StoreError) as error:
        fail(error)
    except OSError as error:
        fail(f"{out}: {error.strerror}; choose another folder with --out")

    if shortfall := config.engine.horizon_shortfall:
        say(shortfall)
    specs = [stream.spec for stream in config.streams]
    how = f"method {method}" if batch else f"profile {factory.models.profile}"
    failed = False
    for spec, stem in zip(specs, distinct(spec.stem for spec in specs), strict=True):
        try:
            with closing(open_recording(spec)) as source, _bar(stem, source.seconds) as progress:
                if batch:
                    networks = factory.models.builtin
                    seconds, turns = write_batch_result(
                        source, batch, networks, out, stem, progress
                    )
                else:
                    view = write_results(source, factory.fresh(), out, stem, progress)
                    seconds, turns = view.now, view.turns()
        except SourceError as error:
            say(error)
            failed = True
        except OSError as error:
            say(f"{out / stem}.*: cannot be written ({error.strerror}); check the folder's disk")
            failed = True
        else:
            speakers = len({turn.speaker for turn in turns})
            print(
                f"{printable(out / stem)}.rttm: length {clock(seconds)}, speakers {speakers}, "
                f"turns {len(turns)}, {how}",
                flush=True,
            )
    if failed:
        raise typer.Exit(FAILURE)


@contextmanager
def _bar(title: str, seconds: float | None) -> Iterator[Callable[[float], None]]:
    """A progress bar if someone is watching."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bars:
        task = bars.add_task(printable(title), total=seconds)
        yield lambda done: bars.update(task, completed=done)
