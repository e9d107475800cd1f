"""asyncrl beside its peers, in alternation on the same cores, with start-up counted apart.

It installs each peer, lets it try its ways of using the cores, races the fastest, and then writes
speed.json, and the table and the chart of docs/performance.md. Works that are not named keep
their last results.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import speed_report
from ceiling import ceiling
from contenders import install, race_ours, race_peer
from harness import processor
from works import WORKS

from asyncrl import __version__

RESULTS = Path(__file__).with_name("speed.json")
SEEDS_FOR_A_GOAL = 5


def timed(work, race, seed):
    """Steps a second, or else seconds to the goal or None; and the race itself."""
    if work.goal is not None:
        run = race(work.seconds, seed, work.goal)
        return run.seconds_to_goal, run
    run = race(work.warm_up + work.seconds, seed)
    return run.speed(work.warm_up), run


def fastest_setup(work, rival):
    if len(rival.setups) == 1:
        return rival.setups[0]
    brief = work._replace(goal=None, warm_up=min(work.warm_up, 5), seconds=work.seconds / 2)
    speeds = [
        timed(brief, partial(race_peer, rival.peer, rival.job | setup), 1)[0]
        for setup in rival.setups
    ]
    for setup, speed in zip(rival.setups, speeds, strict=True):
        print(f"  {rival.name} tries {setup}: {speed:,.0f} steps/s", flush=True)
    return rival.setups[speeds.index(max(speeds))]


def measure(work, repeats):
    races = {"asyncrl": partial(race_ours, work.flags)}
    entries = {"asyncrl": {}}
    for rival in work.rivals:
        setup = fastest_setup(work, rival)
        races[rival.name] = partial(race_peer, rival.peer, rival.job | setup)
        entries[rival.name] = {"setup": setup}
    for seed in range(1, 1 + (repeats if work.goal is None else SEEDS_FOR_A_GOAL)):
        for name, race in races.items():
            figure, run = timed(work, race, seed)
            result = "not reached" if figure is None else f"{figure:,.1f}"
            print(f"  {name}: {result}, after a start-up of {run.start_up:.1f} s", flush=True)
            entries[name].setdefault("figures", []).append(figure and round(figure, 2))
            entries[name].setdefault("start_ups", []).append(round(run.start_up, 1))
            entries[name].setdefault("megabytes", []).append(round(run.memory / 1e6))
    result = {"version": __version__, "processor": processor(), "entries": entries}
    if work.goal is not None:
        return result
    return result | {"ceiling": round(ceiling(work.env, work.envs_per_worker))}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", help=f"default: all of {', '.join(WORKS)}")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    names = options.works or list(WORKS)
    if unknown := [name for name in names if name not in WORKS]:
        parser.error(f"there is no work {unknown[0]}")
    for peer in {rival.peer for name in names for rival in WORKS[name].rivals}:
        install(peer)
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in names:
        print(WORKS[name].title, flush=True)
        results[name] = measure(WORKS[name], options.repeats)
        lines = [f' "{key}": {json.dumps(results[key])}' for key in WORKS if key in results]
        RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    rows = speed_report.publish(results)
    return 0 if all(row.is_met for row in rows if row.name in names) else 1


if __name__ == "__main__":
    sys.exit(main())
