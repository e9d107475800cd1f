"""Steps a second in this checkout, as a share of those in an earlier commit.

The two take turns at going first. The share is the geometric mean over the pairs, with its 95%
interval. Both run on the libraries that are installed now.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from contenders import race_ours
from harness import verdict
from works import WORKS

from asyncrl.results.curves import mean_and_margin

ROOT = Path(__file__).parents[1]


def speed_of(source, name):
    os.environ["PYTHONPATH"] = str(source)
    work = WORKS[name]
    return race_ours(work.flags, work.warm_up + work.seconds).speed(work.warm_up)


def share(earlier, name, pairs):
    logs = []
    for pair in range(pairs):
        speeds = {x: speed_of(x, name) for x in [ROOT, earlier][:: -1 if pair % 2 else 1]}
        print(f"{name}: {speeds[ROOT]:,.0f} against {speeds[earlier]:,.0f} steps/s", flush=True)
        logs.append(math.log(speeds[ROOT] / speeds[earlier]))
    mean, margin, _ = mean_and_margin(np.array(logs))
    return np.exp([mean, mean - margin, mean + margin])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("works", nargs="+", choices=[k for k, x in WORKS.items() if not x.goal])
    parser.add_argument("--pairs", type=int, default=6)
    parser.add_argument("--least", type=float, default=0.95, help="the share to meet")
    options = parser.parse_args()
    archive = subprocess.check_output(["git", "archive", options.commit, "asyncrl"], cwd=ROOT)
    all_met = True
    with tempfile.TemporaryDirectory() as earlier:
        subprocess.run(["tar", "-x"], input=archive, cwd=earlier, check=True)
        for name in options.works:
            mean, low, high = share(earlier, name, options.pairs)
            all_met &= (met := mean >= options.least)
            print(f"{name}: {mean:.3f} ({low:.3f} to {high:.3f}; {verdict(met)})", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
