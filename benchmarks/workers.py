"""What more workers buy: speed with an environment that waits, and the steps and time to a score.

Each result goes into workers.json as it comes, and a case that is there already is not run again.
"""

import argparse
import json
import os
import tempfile
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import median

from harness import Results, evaluate, metrics, processor, train

HERE = Path(__file__).resolve().parent
RESULTS = Results(HERE / "workers.json")
GOALS = {"CartPole": 475, "LunarLander": 200}
LIMIT = 1_000_000
"""The presets' own, which the learning rate's schedule follows."""


def wrapped(name, **kwargs):
    return "--set", f"env.wrappers={json.dumps([{'name': f'waiting:{name}', 'kwargs': kwargs}])}"


def to_the_goal(env, *flags):
    with tempfile.TemporaryDirectory() as run:
        train("--env", env, "--stop-at-return", GOALS[env], "--steps", LIMIT, *flags, "--out", run)
        rows = metrics(run)
        played = evaluate(
            Path(run) / "saved_model.h5", "--episodes", 10, "--set", "env.wrappers=[]"
        )
    last, ages = rows[-1], [row["staleness"] for row in rows if row.get("staleness") is not None]
    return {
        "reached": last["step"] < LIMIT,
        "steps": last["step"],
        "seconds": round(last["time"], 1),
        "staleness": round(median(ages), 1),
        "evaluated": round(played["mean"], 1),
    }


def steps_to_a_score(algo, env, workers, seed):
    with tempfile.TemporaryDirectory() as gate:
        flags = ["--algo", algo, "--workers", workers, "--seed", seed, "--set", "hang_timeout=5m"]
        together = wrapped("StartTogether", folder=gate)
        return to_the_goal(env, *flags, *together, "--set", "env.isolate=false")


def time_to_a_score(workers, seed):
    flags = ["--algo", "ppo", "--workers", workers, "--envs-per-worker", 4, "--seed", seed]
    return to_the_goal("LunarLander", *flags, *wrapped("Wait", seconds=0.01))


def speed_of_waits(seed):
    with tempfile.TemporaryDirectory() as run:
        flags = ["--workers", 2, "--envs-per-worker", 16, "--max-time", 24, "--seed", seed]
        train("--env", "waiting:Waits", *flags, "--out", run)
        first, *_, last = [row for row in metrics(run)[:-1] if row["time"] > 3]
    return {"steps_per_s": round((last["step"] - first["step"]) / (last["time"] - first["time"]))}


CASES = {
    "waits": speed_of_waits,
    **{f"time/{workers}": partial(time_to_a_score, workers) for workers in (16, 4, 1)},
    **{
        f"steps/{algo}/{env}/{workers}": partial(steps_to_a_score, algo, env, workers)
        for env in GOALS
        for algo in ("a3c", "ppo")
        for workers in (2, 8, 32)
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help=f"of {', '.join(CASES)}")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(HERE)]))
    for seed in range(1, options.seeds + 1):
        for name, case in CASES.items():
            if any(fnmatch(name, x) for x in options.patterns) and not RESULTS.get(name, seed):
                print(f"{name}, seed {seed}:", result := case(seed), flush=True)
                RESULTS.store(name, seed, result | {"processor": processor()})


if __name__ == "__main__":
    main()
