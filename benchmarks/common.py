"""What the benchmarks share: the yardstick's material, its scorer, and timing of commands."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from streamdiar.acoustics import hub

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
TOOLS, REAL_CLIPS = SHARED / "tools", SHARED / "corpus" / "real"
STREAMDIAR = [sys.executable, "-m", "streamdiar"]
SCORE_LINE = re.compile(
    r"(\S+) +DER +(\S+) +miss +(\S+) +false alarm +(\S+) +confusion +(\S+)"
    r"(?: +speakers (\d+)/(\d+))?"
)
# A small parent for commands, whose peak memory would otherwise start at ours.
METER = """
import resource, subprocess, sys, time
began = time.monotonic()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""

os.environ.update(ORT_DISABLE_TELEMETRY="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@dataclass
class Score:
    der: float
    miss: float
    false_alarm: float
    confusion: float
    speakers: int = 0
    true_speakers: int = 0


@dataclass
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_mb: float


def measured(command: Sequence, check: bool = True) -> Usage:
    """Run a command, and return what it and all of its children used."""
    words = [str(word) for word in command]
    done = subprocess.run([sys.executable, "-Sc", METER, *words], capture_output=True, text=True)
    status, *usage = map(float, done.stdout.split())
    if status and check:
        raise SystemExit(f"failed: {' '.join(words)}\n{done.stderr}")
    return Usage(*usage)


def table(header: Sequence[str], rows: Iterable[Sequence]) -> None:
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in row), "|")
    print(flush=True)


def recordings(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.wav"), *folder.glob("*.opus")])


def parser(description: str) -> argparse.ArgumentParser:
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--work", type=Path, default=ROOT / "build" / "benchmarks")
    result.add_argument("--peer-python", type=Path, help="made under --work if not given")
    return result


class Yardstick:
    """The tools beside the repository, run in their own environment."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.work: Path = arguments.work
        self.python: Path = arguments.peer_python or self.work / "peers" / "bin" / "python"
        if not TOOLS.is_dir():
            raise SystemExit(f"the benchmarks need the corpus and tools in {SHARED}")
        if not self.python.exists():
            subprocess.run(["bash", TOOLS / "make_peer_env.sh", self.work / "peers"], check=True)

    def tool(self, name: str | Path, *words) -> str:
        command = [self.python, TOOLS / name, *map(str, words)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def programmes(
        self, name="programmes", seeds=(1,), kinds=("news", "talk", "music"), minutes=20
    ) -> Path:
        """Make any that are missing. Seed 1 is for figures; other seeds are for tuning."""
        folder = self.work / name
        for kind in kinds:
            for seed in seeds:
                if not (folder / f"{kind}-{seed}.json").exists():
                    self.tool(
                        "make_programme.py",
                        kind,
                        "--minutes",
                        minutes,
                        "--seed",
                        seed,
                        "--out",
                        folder,
                    )
        return folder

    def models(self) -> Path:
        """segmentation-3.0 from the hub, and the copy of CAM++ that diart is run with."""
        folder = self.work / "models"
        hub.fetch(hub.PINS[0], folder)
        shutil.copyfile(SHARED / "models" / "campplus-test-copy.onnx", folder / hub.PINS[1].name)
        return folder

    def replay(self, run: Path, delay: float = 2.0) -> None:
        """Write RUN/live and RUN/settled from the event logs in RUN."""
        self.tool("replay_events.py", *sorted(run.glob("*.jsonl")), "--out", run, "--delay", delay)

    def score(self, references: Path, hypotheses: Path) -> dict[str, Score]:
        """Each recording's errors by its stem, and the pooled ones under "all"."""
        return {
            name: Score(*map(float, parts[:4]), *(int(count or 0) for count in parts[4:]))
            for name, *parts in SCORE_LINE.findall(self.tool("score.py", references, hypotheses))
        }
