"""Seconds that asyncrl-plot takes for 50 hours of metrics: a hundred runs of half an hour."""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import SCRIPTS, metrics, train, verdict

ROWS, TARGET_SECONDS = 90_000, 10


def lengthen(run):
    """Repeat a real run's rows, with steps and time going on."""
    rows = itertools.cycle(metrics(run))
    with (run / "metrics.jsonl").open("w") as file:
        for number, row in zip(range(1, ROWS + 1), rows, strict=False):
            print(json.dumps({**row, "step": 80_000 * number, "time": 2.0 * number}), file=file)


def main():
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        train("--env", "CartPole", "--workers", 2, "--steps", "300k", "--out", run)
        lengthen(run)
        start = time.monotonic()
        subprocess.run([SCRIPTS / "asyncrl-plot", run, "--out", run / "long.png"], check=True)
        seconds, size = time.monotonic() - start, (run / "metrics.jsonl").stat().st_size
    met = seconds <= TARGET_SECONDS
    print(f"{ROWS:,} rows, {size / 1e6:.0f} MB: {seconds:.1f} s ({verdict(met)})")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
