"""Eight workers on Breakout: the time from the command to the first update, and the memory."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import metrics, metrics_so_far, pss_bytes, train_command, verdict

MOST_SECONDS = 15
MOST_GIGABYTES = 2.5
REPEATS = 3


def measure(run):
    started = time.time()
    flags = ["--env", "Breakout", "--workers", 8, "--max-time", "40s", "--out", run]
    process = subprocess.Popen(train_command(*flags), stdout=subprocess.DEVNULL)
    try:
        # The first row that shows an update comes up to 2 s after it, so this errs high.
        while not any(row["updates"] for row in metrics_so_far(run)):
            if process.poll() is not None:
                raise RuntimeError("the run ended without an update")
            time.sleep(0.1)
        seconds = time.time() - started
        peak = 0
        while metrics(run)[-1]["time"] < 35:
            peak = max(peak, pss_bytes(process))
            time.sleep(2)
    finally:
        process.terminate()
        process.wait()
    return seconds, peak / 1e9


def main():
    all_met = True
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as folder:
            seconds, gigabytes = measure(Path(folder))
        met = seconds <= MOST_SECONDS and gigabytes < MOST_GIGABYTES
        all_met &= met
        print(
            f"first update within {seconds:.1f} s, peak PSS {gigabytes:.2f} GB "
            f"(targets {MOST_SECONDS} s and {MOST_GIGABYTES} GB, {verdict(met)})",
            flush=True,
        )
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
