"""The seconds to a run's first update and to the first evaluated episode, beside TensorFlow's."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from statistics import median

from harness import SCRIPTS, metrics_so_far, train_command, verdict

REPEATS = 5
MOST_EXTRA_SECONDS = 3
IMPORT = "importing TensorFlow"


def seconds_until(command, has_happened):
    began, quiet = time.monotonic(), {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"PYTHONUNBUFFERED": "1"}, **quiet) as process:
        while not has_happened(process):
            if process.poll() is not None and not has_happened(process):
                raise RuntimeError(f"{command} ended too early")
            time.sleep(0.01)
        seconds = time.monotonic() - began
        process.communicate()
    return seconds


def measure(run):
    importing = [sys.executable, "-c", "import tensorflow; print()"]
    yield IMPORT, seconds_until(importing, lambda process: process.stdout.readline())
    # The row of metrics that shows an update comes after it, so this errs high.
    training = train_command("--env", "CartPole", "--steps", 500, "--out", run)
    yield (
        "the first update",
        seconds_until(training, lambda _: any(row["updates"] for row in metrics_so_far(run))),
    )
    evaluating = [SCRIPTS / "asyncrl-eval", run, "--episodes", "1"]
    yield (
        "the first evaluated episode",
        seconds_until(evaluating, lambda x: x.stdout.readline().startswith(b"episode 1")),
    )


def main():
    times = defaultdict(list)
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as run:
            for what, seconds in measure(run):
                times[what].append(seconds)
    limit = median(times[IMPORT]) + MOST_EXTRA_SECONDS
    for what, each in times.items():
        judged = "" if what == IMPORT else f", {verdict(median(each) <= limit)}"
        print(f"{what}: {median(each):.1f} s ({min(each):.1f} to {max(each):.1f}){judged}")
    return 0 if all(median(each) <= limit for each in times.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
