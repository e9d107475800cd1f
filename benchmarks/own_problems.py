"""Does each example learn? The best checkpoint's 100 episodes, on 3 seeds, beside random play."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from harness import evaluate, metrics, train_command, verdict

EXAMPLES = Path(__file__).parents[1] / "examples"
CASES = {  # name: (configuration and flags, the lowest and the highest score that meet the target)
    "hidden-velocity-lstm": ("hidden_velocity.yaml --lstm", 400, 500),
    "hidden-velocity": ("hidden_velocity.yaml", 0, 200),
    "arm": ("arm.yaml", 0.9, 1),
    "treasure": ("treasure.yaml", 0, float("inf")),
    "knapsack": ("knapsack.yaml", 2.2, 8),
    "spread-shared": ("spread.yaml", -23, 0),
    "spread-each": ("spread.yaml --set env.policies=each", -23, 0),
    "door-key": ("door_key.yaml", 0.8, 1),
    "repeat-previous": ("repeat_previous.yaml", 0.8, 1),
    "awr": ("awr.yaml", 400, 500),
}


def score(name, run, *flags):
    result = evaluate(Path(run) / "best_model.h5", "--trust", "--episodes", 100, *flags)
    if name == "arm":  # The share that reached the goal: only then is an episode short.
        return fmean(length < 50 for length in result["lengths"])
    return result["mean"]


def measure(name, seed):
    """The knapsack raises at an illegal action, and a worker's traceback would be on stderr."""
    flags, lowest, highest = CASES[name]
    with tempfile.TemporaryDirectory() as run:
        command = train_command(
            "--config", *flags.split(), "--workers", 2, "--seed", seed, "--out", run
        )
        errors = subprocess.run(command, check=True, capture_output=True, text=True).stderr
        if "Traceback" in errors:
            sys.exit(errors)
        best, last = score(name, run), metrics(run)[-1]
        random = f"; random play {score(name, run, '--epsilon', 1):.2f}" if seed == 1 else ""
    met = lowest <= best <= highest
    print(
        f"{name} seed {seed}: {best:.2f} ({lowest} to {highest}, {verdict(met)}) after "
        f"{last['step']:,} steps and {last['time']:.0f} s{random}",
        flush=True,
    )
    return met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    os.chdir(EXAMPLES)
    seeds = range(1, options.seeds + 1)
    results = [measure(name, seed) for name in options.cases or CASES for seed in seeds]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
