"""Days of varied audio at full speed through the daemon: do its memory and cost stay level?

    python benchmarks/soak.py [--days 7]

A day takes five to fifteen minutes. Each hour's figures are added to WORK/soak/hours.csv
as they come. A machine's speed drifts, so cost is counted in runs of a fixed workload that is
timed in between.
"""

import csv
import shutil
import subprocess
import time
from collections.abc import Iterator
from typing import NamedTuple

from common import parser, table
from rack import Rack, Verdicts

# isort: split
import numpy as np
from processes import DEMO
from recordings import RATE, read
from varied_air import VariedAir

from streamdiar.engine import Diarizer, EngineSettings, load_models

REFERENCES_AN_HOUR = 6
JOURNAL_GIGABYTES_A_DAY = 0.02  # less than a day's events take, so that the journal is trimmed too


class Hour(NamedTuple):
    hour: int
    cpu_seconds: float
    reference_seconds: float
    megabytes: float
    speakers: int
    events: int
    state_megabytes: float


def hours(rack: Rack, count: int) -> Iterator[Hour]:
    items, written = VariedAir(seed=1).items(), 0
    models, demo = load_models("builtin"), read(DEMO)
    cpu, seq = 0.0, 0
    for hour in range(1, count + 1):
        references = []
        for part in range(1, REFERENCES_AN_HOUR + 1):
            while written < (hour - 1 + part / REFERENCES_AN_HOUR) * 3600 * RATE:
                written += rack.daemon.stdin.write(next(items).tobytes()) // 4
            began = time.process_time()
            Diarizer(models).push(demo)
            references.append(time.process_time() - began)
        (stream,) = rack.status()["streams"]
        stored = sum(path.stat().st_size for path in rack.state.rglob("*") if path.is_file())
        (cpu_before, cpu), (seq_before, seq) = (cpu, rack.cpu_seconds()), (seq, stream["seq"])
        yield Hour(
            hour,
            cpu - cpu_before,
            float(np.mean(references)),
            sum(rack.megabytes()),
            stream["speakers"],
            seq - seq_before,
            stored / 1e6,
        )


def judge(rows: list[Hour], settings: EngineSettings, verdict: Verdicts) -> None:
    span = max(1, len(rows) // 14)
    blocks = np.array(rows)[: len(rows) // span * span].reshape(-1, span, len(Hour._fields))
    means = [Hour(block[-1, 0], *block.mean(axis=0)[1:]) for block in blocks]
    costs = np.array([each.cpu_seconds / each.reference_seconds for each in means])
    table(
        ["To hour", "CPU s an hour", "In references", "MB", "Speakers", "Events", "State MB"],
        (
            [int(row.hour), row.cpu_seconds, cost, *row[3:]]
            for row, cost in zip(means, costs, strict=True)
        ),
    )
    crowded = next((row.hour for row in rows if row.speakers >= settings.max_speakers), None)
    verdict(crowded, f"the stream knows {settings.max_speakers} speakers from hour {crowded}")
    filled = max(settings.repeat_horizon_hours, crowded or 0)
    after = blocks[:, 0, 0] > filled
    verdict(after.sum() > 1, f"{after.sum()} spans of {span} h follow hour {filled:g}")
    if after.sum() > 1:
        for name, values in (("memory", np.median(blocks[:, :, 3], axis=1)), ("cost", costs)):
            spread = values[after].max() / values[after].min() - 1
            verdict(spread <= 0.1, f"their {name} stays within {spread:.1%}")


def main() -> None:
    options = parser(__doc__.splitlines()[0])
    options.add_argument("--days", type=float, default=7)
    options.add_argument("--horizon-hours", type=float, default=48)
    options.add_argument("--speakers", type=int, default=600, help="the material has about 650")
    arguments, verdict, rows = options.parse_args(), Verdicts(), []
    engine = EngineSettings(
        repeat_horizon_hours=arguments.horizon_hours, max_speakers=arguments.speakers
    )
    shutil.rmtree(folder := arguments.work.resolve() / "soak", ignore_errors=True)
    folder.mkdir(parents=True)
    settings = f"""profile = "builtin"
        speed = inf
        stuck_seconds = 600  # it may be run in the background of a busy machine
        [journal]
        max_gigabytes = {2 * JOURNAL_GIGABYTES_A_DAY}
        [engine]
        repeat_horizon_hours = {engine.repeat_horizon_hours}
        max_speakers = {engine.max_speakers}"""
    with (folder / "hours.csv").open("w", 1) as log:
        rack, writer = Rack(folder, {"soak": "-"}, settings), csv.writer(log)
        with rack.config.open("a") as config:
            config.write('\nformat = "f32le"')
        writer.writerow(Hour._fields)
        with rack.running(stdin=subprocess.PIPE):
            for row in hours(rack, round(24 * arguments.days)):
                rows.append(row)
                writer.writerow(round(value, 3) for value in row)
            status = rack.status()
        judge(rows, engine, verdict)
        verdict(not status["worker_restarts"], "the worker was never replaced")
        verdict(not status["streams"][0]["dropped"], "nothing was dropped")
        verdict(rack.daemon.returncode == 0, "the daemon stopped cleanly")
        print(rack.log.read_text())
    verdict.exit()


if __name__ == "__main__":
    main()
