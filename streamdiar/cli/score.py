"""`streamdiar score`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from streamdiar.cli.operating import Json
from streamdiar.cli.tables import print_table
from streamdiar.cli.terminal import BAD_USAGE, fail, say
from streamdiar.extras import missing_extra


def score(
    reference: Annotated[
        Path, typer.Argument(metavar="REFERENCE", help="The truth: an RTTM file, or their folder.")
    ],
    hypothesis: Annotated[Path, typer.Argument(metavar="HYPOTHESIS", help="What was found.")],
    collar: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="Not scored, on each side of a true boundary."),
    ] = 0.25,
    as_json: Json = False,
) -> None:
    """Give the diarization error rate against a reference."""
    from streamdiar.store.reports import ReportError

    if not 0 <= collar <= 60:
        fail(f"--collar {collar}: is out of range; give 0 to 60 seconds", BAD_USAGE)
    try:
        from streamdiar.store.reports.scoring import score_rttm
    except ModuleNotFoundError:
        fail(missing_extra("score"))
    try:
        result = score_rttm(reference, hypothesis, collar)
    except ReportError as error:
        fail(error)
    for name in result.without_hypothesis:
        say(f"{name}: has no turns in {hypothesis}, so it counts as wholly missed")
    for name in result.without_reference:
        say(f"{name}: has no turns in {reference}, so it is not scored")
    columns = ["recording", "seconds", "der", "missed", "false_alarm", "confusion"]
    rows: list[list[str | float]] = []
    for name, errors in [*result.recordings.items(), ("(all)", result.pooled)]:
        wrong = errors.missed, errors.false_alarm, errors.confusion
        # With no speech to score, any error is taken for 100%, as pyannote.metrics takes it.
        shares = (each / (errors.speech or sum(wrong) or 1) for each in (sum(wrong), *wrong))
        rows.append([name, round(errors.speech, 3), *(round(share, 6) for share in shares)])
    if as_json:
        print(*(json.dumps(dict(zip(columns, row, strict=True))) for row in rows), sep="\n")
    else:
        print_table(columns, rows, percentages=columns[2:])
