"""DER on the real clips when each begins a little later, which is enough to move it by points.

    python benchmarks/shifts.py

The first run takes a quarter of an hour, most of it diart's, whose turns are kept in --work.
"""

import common
import numpy as np
from common import REAL_CLIPS, Yardstick, table
from yardstick import diarize, live_and_settled, run_peer, uncompressed

LEAD_SECONDS = (0.07, 0.29, 0.43, 0.71)  # nothing was tuned at these


def main() -> None:
    yardstick = Yardstick(common.parser(__doc__.splitlines()[0]).parse_args())
    models, rows = yardstick.models(), {}
    sets = {"The Opus files": REAL_CLIPS} | {
        f"WAV, {lead} s later": uncompressed(REAL_CLIPS, yardstick.work / f"real-{lead}", lead)
        for lead in LEAD_SECONDS
    }
    for name, folder in sets.items():
        turns = yardstick.work / "runs" / "diart" / folder.name
        if len([*turns.glob("*.rttm")]) < len([*folder.glob("*.rttm")]):
            run_peer(yardstick, "diart", folder)
        rows[name] = [yardstick.score(folder, turns)]
    for name, folder in sets.items():
        for profile in ("neural", "builtin"):
            out, _ = diarize(yardstick, profile, models, folder)
            rows[name] += live_and_settled(yardstick, folder, out)
    errors = {name: [each["all"].der for each in row] for name, row in rows.items()}
    errors["Mean"] = np.mean([*errors.values()], axis=0).tolist()
    table(
        ["", "diart", "neural, live", "settled", "builtin, live", "settled"],
        [
            [name, diart, *(f"{der:.1f} ({der / diart:.2f})" for der in ours)]
            for name, (diart, *ours) in errors.items()
        ],
    )


if __name__ == "__main__":
    main()
