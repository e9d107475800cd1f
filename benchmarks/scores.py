"""Measure the scores of the manual, and rewrite its tables and curves.

Each result goes into scores.json as it comes, with the commit and the processor. One that was
measured on the present source is not measured again, so this can be stopped and continued.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from statistics import median

from harness import ROOT, Results, processor, verdict
from score_cases import TABLES
from score_pages import publish

RESULTS = Results(ROOT / "benchmarks/scores.json")
IMPORTED = [ROOT, ROOT / "benchmarks", ROOT / "examples"]
"""With the checkout first, a second clone measures its own source, whichever one is installed."""


def source_commit():
    """The last one that changed what is measured. A commit of results or docs does not count."""

    def git(*words):
        command = ["git", *words, "--", "asyncrl", "examples", "setup.py"]
        return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout

    if changes := git("status", "--short"):
        sys.exit(f"Commit these changes first, because each score names its commit:\n{changes}")
    return git("log", "-1", "--format=%h").strip()


def measure(name, case, seed, commit):
    """Returns whether the run has given a result."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = case.measure(Path(folder, "run"), seed)
        except subprocess.CalledProcessError as error:
            print(f"{name}, seed {seed}: {error}\n{(error.stderr or b'').decode()}", flush=True)
            return False
    print(f"{name}, seed {seed}:", {k: x for k, x in result.items() if k != "curve"}, flush=True)
    RESULTS.store(name, seed, result | {"commit": commit, "processor": processor()})
    return True


def check(name, case):
    """Returns whether the case reaches its target, if it has one and has been measured."""
    runs = RESULTS.runs(name)
    if not runs or case.target is None:
        return True
    middle, worst = (pick(run[case.judged] for run in runs) for pick in (median, min))
    met = (worst if case.in_every_seed else middle) >= case.target
    found = f"median {middle:,g} and worst {worst:,g} of {len(runs)} seed(s)"
    print(f"{name}: {found}, target {case.target:,g}, {verdict(met)}")
    return met


def main(default="*", description=__doc__):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patterns", nargs="*", default=[default], help="such as 'atari/Pong/*'")
    parser.add_argument("--seeds", type=int, help="the most seeds. With 0, nothing is measured")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    options = parser.parse_args()
    known = {name: case for table in TABLES for name, case in table.named_cases.items()}
    if unknown := [p for p in options.patterns if not any(fnmatch(x, p) for x in known)]:
        parser.error(f"no case matches {unknown[0]}. --list prints their names")
    cases = {name: x for p in options.patterns for name, x in known.items() if fnmatch(name, p)}
    if options.list:
        print(*cases, sep="\n")
        return 0
    sys.path += map(str, IMPORTED)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, IMPORTED))
    most = max(case.seeds for case in cases.values()) if options.seeds is None else options.seeds
    commit, outcomes = most and source_commit(), []
    for seed in range(1, most + 1):
        for name, case in cases.items():
            if seed <= case.seeds and RESULTS.get(name, seed).get("commit") != commit:
                outcomes.append(measure(name, case, seed, commit))
    publish(TABLES, RESULTS)
    outcomes += [check(name, case) for name, case in cases.items()]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
