"""The runs that give a score. Each takes a new run directory and a seed, and returns its result."""

import json
import subprocess

from contenders import PEERS, install, race_peer
from harness import evaluate, metrics, train

from asyncrl.config.units import parse_duration
from tests.support.unit_envs import UNITS

CURVE_POINTS = 30
TOYS = "tests.support.unit_envs"


def scored(flags, run, seed, episodes=100, checkpoint="best_model.h5"):
    train(*flags.split(), "--seed", seed, "--out", run)
    return outcome(run, episodes, checkpoint)


def outcome(run, episodes, checkpoint):
    played, last = play(run / checkpoint, episodes), metrics(run)[-1]
    result = {"score": played["mean"], "steps": last["step"], "seconds": round(last["time"])}
    return result | ({} if played["success_rate"] is None else {"success": played["success_rate"]})


def play(checkpoint, episodes, *flags):
    return evaluate(checkpoint, "--trust", "--episodes", episodes, *flags)


def thinned(marks):
    """From seconds, steps and the mean of the last 100 training episodes, a curve of those."""
    marks = [[round(time), steps, round(x, 1)] for time, steps, x in marks if x is not None]
    return marks[:: -max(1, len(marks) // CURVE_POINTS)][::-1]


def with_curve(flags, run, seed, episodes=20):
    result = scored(flags, run, seed, episodes)
    curve = thinned((row["time"], row["step"], row["return_mean"]) for row in metrics(run))
    return result | {"training": curve[-1][2], "curve": curve}


def best_and_last(flags, run, seed):
    result = with_curve(flags, run, seed, episodes=50)
    return result | {"last": play(run / "saved_model.h5", 50)["mean"]}


def in_all_units(base, flags, run, seed):
    """A run for each variant of the problem, with its score in the plain problem's units."""
    scores = {"score": scored(f"--env {base} {flags}", run / base, seed, 50)["score"]}
    for name, units in UNITS.items():
        if base == "Pendulum" or "actions" not in units:
            env = f"{TOYS}:{base}{name}-v0"
            score = scored(f"--env {env} {flags}", run / name, seed, 50)["score"]
            scores[name] = score / units.get("rewards", 1)
    return scores


def beside_random_play(flags, run, seed):
    result = scored(flags, run, seed)
    random = play(run / "best_model.h5", 100, "--epsilon", 1)
    if "arm.yaml" not in flags:
        return result | {"random": random["mean"]}
    # The arm's score is the share that reached the goal. Only then is an episode short.
    both = {"score": play(run / "best_model.h5", 100), "random": random}
    return result | {k: sum(n < 50 for n in x["lengths"]) / 100 for k, x in both.items()}


def atari(flags, run, seed, early_steps=2_500_000):
    """A run that gets further also has an `early` score, of its last checkpoint before then."""
    result = with_curve(f"{flags} --set keep_checkpoints=1000", run, seed, episodes=30)
    result["random"] = play(run / "best_model.h5", 30, "--epsilon", 1)["mean"]
    if result["steps"] > early_steps:
        kept = {int("".join(filter(str.isdigit, x.stem))): x for x in run.glob("checkpoints/*")}
        result["early"] = play(kept[max(x for x in kept if x <= early_steps)], 30)["mean"]
    return result


def peer_on_atari(peer, job, limit, run, seed):
    install(peer)
    curve = thinned(race_peer(peer, job, parse_duration(limit), seed).marks)
    return {"training": curve[-1][2], "steps": curve[-1][1], "curve": curve}


def untuned_peer(env, algo, limit, run, seed):
    install("sb3")
    job = {"env": env, "algo": algo, "episodes": 100, "seed": seed}
    job["seconds"] = parse_duration(limit)
    command = [PEERS / ".venvs/sb3/bin/python", PEERS / "run_sb3_untuned.py", json.dumps(job)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
