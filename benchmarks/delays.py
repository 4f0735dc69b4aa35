"""DER against delay for both profiles and diart."""

import json
from itertools import product
from pathlib import Path

import common
from common import REAL_CLIPS, ROOT, TOOLS, Yardstick, recordings, table
from diart_delays import DELAYS
from yardstick import diarize

HERE = Path(__file__).resolve().parent


def main() -> None:
    yardstick = Yardstick(common.parser(__doc__).parse_args())
    sets = {"The programmes": yardstick.programmes(), "The real clips": REAL_CLIPS}
    diart = yardstick.work / "diart-delays"
    if not diart.exists():
        audio = [path for folder in sets.values() for path in recordings(folder)]
        yardstick.tool(HERE / "diart_delays.py", TOOLS, diart.with_suffix(".part"), *audio)
        diart.with_suffix(".part").rename(diart)

    models = yardstick.models()
    runs = {
        (profile, folder): diarize(yardstick, profile, models, folder)[0]
        for profile, folder in product(("neural", "builtin"), sets.values())
    }

    def live_der(system: str, folder: Path, delay: float) -> float:
        if system == "diart":
            return yardstick.score(folder, diart / f"{delay:g}")["all"].der
        run = runs[system, folder]
        yardstick.replay(run, delay)
        return yardstick.score(folder, run / "live")["all"].der

    curves = {
        name: {
            system: [live_der(system, folder, delay) for delay in DELAYS]
            for system in ("neural", "builtin", "diart")
        }
        for name, folder in sets.items()
    }
    for name, systems in curves.items():
        table([name, *(f"{delay:g} s" for delay in DELAYS)], [[k, *v] for k, v in systems.items()])
    yardstick.tool(HERE / "delay_chart.py", json.dumps(curves), ROOT / "docs" / "der-by-delay.png")


if __name__ == "__main__":
    main()
