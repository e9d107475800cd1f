"""Do the defaults learn? Each run gets only --env, --algo, a limit and a seed.

Scores go into untuned.json one by one, and a run that is already there is not made again. So this
can be stopped and continued. Delete that file to start afresh.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from statistics import median
from typing import NamedTuple

from contenders import PEERS, install
from harness import evaluate, metrics, processor, train, verdict

from asyncrl.config.units import format_score, parse_duration
from asyncrl.runs.atomic import write_atomically
from tests.support.unit_envs import UNITS

HERE = Path(__file__).resolve().parent
RESULTS = HERE / "untuned.json"
TOYS = "tests.support.unit_envs"


class Case(NamedTuple):
    env: str
    algo: str
    """One of asyncrl's, or sb3-PPO or sb3-SAC."""
    limit: str
    target: float | None = None
    """For the median."""
    episodes: int = 50
    reward_unit: float = 1.0


def all_cases():
    """By GROUP/PROBLEM/ALGORITHM."""
    cases = {}
    for env, target, is_continuous in [
        ("CartPole-v1", 475, False),
        ("Pendulum-v1", -170, True),
        ("MountainCar-v0", -120, False),
        ("LunarLander-v3", 230, False),
        ("Acrobot-v1", -85, False),
        ("MountainCarContinuous-v0", 90, True),
        ("LunarLanderContinuous-v3", 240, True),
        ("business:Inventory", 83_828, True),
        ("business:Battery", 4038, True),
    ]:
        name = env.rpartition(":")[2].partition("-")[0]
        cases[f"auto/{name}/auto"] = Case(env, "auto", "--max-time 3m", target, 100)
        if env.startswith("business:"):
            cases[f"auto/{name}/a3c"] = Case(env, "a3c", "--max-time 5m", round(0.9 * target), 100)
        for peer in ["sb3-PPO", "sb3-SAC"][: 1 + is_continuous]:
            cases[f"peers/{name}/{peer}"] = Case(env, peer, "--max-time 3m", None, 100)
    for name, algo, steps, target in [
        ("HalfCheetah", "ppo", "1M", 4000),
        ("Hopper", "ppo", "1M", 2400),
        ("Walker2d", "ppo", "1M", 3000),
        ("Ant", "ppo", "1M", 2500),
        ("HalfCheetah", "sac", "100k", 5500),
        ("Hopper", "sac", "100k", 1100),
    ]:
        cases[f"mujoco/{name}/{algo}"] = Case(f"{name}-v5", algo, f"--steps {steps}", target, 20)
    for name in ("PriceTable", "ColourAndDepth", "MinimumOrder", "normalized_gauge"):
        for algo in ("a3c", "auto"):
            cases[f"spaces/{name}/{algo}"] = Case(f"{TOYS}:{name}", algo, "--steps 500k", 9.5, 1)
    for base, steps, algos in [
        ("CartPole", "300k", "a3c ppo impala acer dqn apex"),
        ("Pendulum", "300k", "ppo"),
        ("Pendulum", "15k", "ddpg td3 sac"),
    ]:
        for algo in algos.split():
            cases[f"units/{base}/{algo}"] = plain = Case(base, algo, f"--steps {steps}")
            for name, units in UNITS.items():
                if base == "Pendulum" or "actions" not in units:
                    env, unit = f"{TOYS}:{base}{name}-v0", units.get("rewards", 1.0)
                    cases[f"units/{base}{name}/{algo}"] = plain._replace(env=env, reward_unit=unit)
    return cases


def run_ours(case, seed):
    with tempfile.TemporaryDirectory() as run:
        flags = ["--env", case.env, "--algo", case.algo, *case.limit.split()]
        train(*flags, "--seed", seed, "--out", run)
        played = evaluate(Path(run) / "best_model.h5", "--trust", "--episodes", case.episodes)
        return {"score": played["mean"] / case.reward_unit, "steps": metrics(run)[-1]["step"]}


def run_peer(case, seed):
    install("sb3")
    job = {"env": case.env, "algo": case.algo.removeprefix("sb3-"), "episodes": case.episodes}
    job |= {"seed": seed, "seconds": parse_duration(case.limit.split()[1])}
    command = [PEERS / ".venvs/sb3/bin/python", PEERS / "run_sb3_untuned.py", json.dumps(job)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def report(cases, results):
    """Prints a table. Returns whether every target that has a score is met."""
    print("| case | limit | seeds | median | worst | target |\n|---|---|---|---|---|---|")
    all_met = True
    for name, case in cases.items():
        if scores := [result["score"] for result in results.get(name, {}).values()]:
            all_met &= (met := case.target is None or median(scores) >= case.target)
            figures = " | ".join(format_score(x) for x in (median(scores), min(scores)))
            target = "" if case.target is None else f"{case.target:,}, {verdict(met)}"
            print(f"| {name} | {case.limit.split()[1]} | {len(scores)} | {figures} | {target} |")
    return all_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'auto/*' or '*/ppo'")
    parser.add_argument("--seeds", type=int, default=3, help="with 0, it only prints the table")
    options = parser.parse_args()
    cases = {k: x for p in options.patterns for k, x in all_cases().items() if fnmatch(k, p)}
    if not cases:
        parser.error(f"no case matches. There are: {', '.join(all_cases())}")
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, (HERE, HERE.parent)))
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for seed in map(str, range(1, options.seeds + 1)):
        for name, case in cases.items():
            if seed not in results.get(name, {}):
                result = (run_peer if case.algo.startswith("sb3-") else run_ours)(case, int(seed))
                result |= {"score": round(result["score"], 2), "processor": processor()}
                results.setdefault(name, {})[seed] = result
                write_atomically(RESULTS, json.dumps(results, indent=1, sort_keys=True).encode())
                print(f"{name}, seed {seed}: {format_score(result['score'])}", flush=True)
    return 0 if report(cases, results) else 1


if __name__ == "__main__":
    sys.exit(main())
