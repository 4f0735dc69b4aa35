"""DER and cost of both profiles beside diart, on the programmes and the real clips."""

import re
import wave
from functools import cache
from itertools import product
from pathlib import Path

import common
import numpy as np
from common import REAL_CLIPS, STREAMDIAR, Yardstick, measured, recordings, table

from streamdiar.acoustics.units import SAMPLE_RATE
from streamdiar.capture import read_recording

TIME_COLUMNS = {".rttm": [3], ".uem": [2, 3]}


def uncompressed(source: Path, folder: Path, lead_seconds: float = 0) -> Path:
    """Cost is measured on WAV, as the peers' figures leave decoding out.

    Each copy, and its labels, may begin with a lead of silence.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for path in recordings(source):
        samples = np.concatenate(
            [np.zeros(round(lead_seconds * SAMPLE_RATE)), *read_recording(path)]
        )
        with wave.open(str(folder / f"{path.stem}.wav"), "wb") as file:
            file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
            file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    for labels in [*source.glob("*.rttm"), *source.glob("*.uem")]:
        rows = [line.split() for line in labels.read_text().splitlines() if line.strip()]
        for row, column in product(rows, TIME_COLUMNS[labels.suffix]):
            row[column] = f"{float(row[column]) + lead_seconds:.3f}"
        (folder / labels.name).write_text("".join(" ".join(row) + "\n" for row in rows))
    return folder


@cache
def duration(folder: Path) -> float:
    blocks = (block for path in recordings(folder) for block in read_recording(path))
    return sum(map(len, blocks)) / SAMPLE_RATE


def diarize(yardstick: Yardstick, profile: str, models: Path, folder: Path) -> tuple:
    """The folder of event logs, and what making them used."""
    out = yardstick.work / "runs" / profile / folder.name
    options = ["--out", out, "--profile", profile, "--models", models]
    return out, measured([*STREAMDIAR, "diarize", *recordings(folder), *options])


def live_and_settled(yardstick: Yardstick, folder: Path, out: Path) -> list:
    yardstick.replay(out)
    return [yardstick.score(folder, out / view) for view in ("live", "settled")]


def run_profile(yardstick: Yardstick, profile: str, models: Path, folder: Path) -> tuple:
    out, usage = diarize(yardstick, profile, models, folder)
    live, settled = live_and_settled(yardstick, folder, out)
    return live, settled, usage.cpu_seconds / duration(folder), round(usage.peak_mb)


def run_peer(yardstick: Yardstick, peer: str, folder: Path) -> tuple:
    out = yardstick.work / "runs" / peer / folder.name
    printed = yardstick.tool("run_peer.py", peer, "--out", out, *recordings(folder))
    scores = yardstick.score(folder, out)
    cost = float(re.findall(r"([\d.]+) CPU seconds", printed)[-1])
    return scores if peer == "diart" else None, scores, cost, ""


def report(name: str, results: dict[str, tuple]) -> None:
    diart = results.get("diart")

    def der(scores) -> str:
        if scores is None:
            return ""
        ratio = f" ({scores['all'].der / diart[1]['all'].der:.2f})" if diart else ""
        return f"{scores['all'].der:.1f}{ratio}"

    def row(system: str, live, settled, cost: float, megabytes) -> list:
        parts = settled["all"].miss, settled["all"].false_alarm, settled["all"].confusion
        ratio = f" (1/{diart[2] / cost:.1f})" if diart else ""
        return [system, der(live), der(settled), *parts, f"{cost:.4f}{ratio}", megabytes]

    header = ["Live DER", "Settled DER", "Missed", "False alarm", "Confusion", "Cost", "Peak MB"]
    table([name, *header], [row(system, *result) for system, result in results.items()])


def report_each(results: dict[str, tuple]) -> None:
    settled = {system: result[1] for system, result in results.items()}
    stems = [stem for stem in next(iter(settled.values())) if stem != "all"]
    rows = [
        [system, *(f"{s.der:.1f} ({s.speakers}/{s.true_speakers})" for s in map(scores.get, stems))]
        for system, scores in settled.items()
    ]
    table(["Settled DER (speakers found/true)", *stems], rows)


def main() -> None:
    parser = common.parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=["diart", "senko"], default=["diart"])
    arguments = parser.parse_args()
    yardstick = Yardstick(arguments)
    models, profiles = yardstick.models(), ("neural", "builtin")
    sets = {
        "The programmes": yardstick.programmes(),
        "The real clips": uncompressed(REAL_CLIPS, yardstick.work / "real-wav"),
        "45 minutes of news": yardstick.programmes("long", kinds=["news"], minutes=45),
    }
    peers = {
        name: {peer: run_peer(yardstick, peer, folder) for peer in arguments.peers}
        for name, folder in sets.items()
        if folder.name != "long"
    }
    for name, folder in sets.items():
        results = {each: run_profile(yardstick, each, models, folder) for each in profiles}
        results |= peers.get(name, {})
        report(name, results)
        if folder.name != "real-wav":
            report_each(results)


if __name__ == "__main__":
    main()
