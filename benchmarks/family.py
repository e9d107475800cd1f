"""Every algorithm with its preset and two workers: a table of scores, and a picture of curves.

All of it takes hours, so the longer runs stop once they have learned, the results are kept in
family.json, and only what is named is run again.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from harness import evaluate, metrics, train

RESULTS = Path(__file__).with_suffix(".json")
PICTURE = Path(__file__).parents[1] / "docs/images/family.png"
ROWS = [  # (environment, algorithms, target, budget, seeds)
    ("CartPole", ["acer", "impala", "ppo", "apex", "noisy-dqn"], 475, "--steps 500k", 3),
    (
        "Acrobot",
        ["a3c", "acer", "impala", "ppo", "dqn"],
        -100,
        "--steps 500k --stop-at-return -88",
        3,
    ),
    ("Pendulum", ["ddpg", "td3", "sac"], -200, "--steps 40k", 3),
    ("Pendulum", ["ppo", "impala"], -250, "--steps 1M", 3),
    ("LunarLander", ["ppo"], 200, "--steps 2M --stop-at-return 240", 1),
    ("HalfCheetah-v5", ["sac"], 4000, "--steps 200k --stop-at-return 3500", 1),
    ("Breakout", ["acer", "impala", "ppo", "apex"], 10, "--max-time 20m --stop-at-return 12", 1),
]
FLAGS = {"noisy-dqn": "dqn --set network.noisy=factorised --stop-at-return 495"}
CURVE_POINTS = 30


def summarize(run, score):
    rows = [row for row in metrics(run) if row["return_mean"] is not None]
    kept = rows[:: -max(1, len(rows) // CURVE_POINTS)][::-1]
    return {
        "score": round(score, 1),
        "seconds": round(rows[-1]["time"]),
        "curve": [[r["step"], round(r["return_mean"], 1)] for r in kept],
    }


def measure(env, algo, budget, seed):
    """The score is the best checkpoint's mean return over 20 episodes."""
    with tempfile.TemporaryDirectory() as run:
        flags = f"--env {env} {budget} --algo {FLAGS.get(algo, algo)} --workers 2 --seed {seed}"
        train(*flags.split(), "--out", run)
        return summarize(run, evaluate(Path(run) / "best_model.h5", "--episodes", 20)["mean"])


def load():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def store(name, runs):
    results = sorted((load() | {name: runs}).items())
    lines = [f"{json.dumps(k)}: {json.dumps(v, separators=(',', ':'))}" for k, v in results]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def print_table(results):
    """Returns whether every target is met."""
    all_met = True
    print("| environment | algorithm | within | target | each seed |\n|---|---|---|---|---|")
    for env, algos, target, budget, _ in ROWS:
        for algo in algos:
            scores = [run["score"] for run in results.get(f"{env}:{algo}", [])]
            all_met &= bool(scores) and min(scores) >= target
            each = ", ".join(f"{x:.0f}{'' if x >= target else ' (missed)'}" for x in scores)
            cells = [env, algo, budget.split()[1], str(target), each or "not measured"]
            print("| " + " | ".join(cells) + " |")
    return all_met


def draw(results):
    colours = list(dict.fromkeys(algo for row in ROWS for algo in row[1]))
    panels = [row for row in ROWS if any(f"{row[0]}:{algo}" in results for algo in row[1])]
    rows = -(-len(panels) // 2)
    figure = plt.figure(figsize=(10, 3 * rows), layout="constrained")
    for number, (env, algos, *_) in enumerate(panels, 1):
        axes, lines = figure.add_subplot(rows, 2, number), {}
        for algo in algos:
            for run in results.get(f"{env}:{algo}", []):
                steps, scores = zip(*run["curve"], strict=True)
                [lines[algo]] = axes.plot(steps, scores, f"C{colours.index(algo)}", linewidth=1)
        axes.set(title=env, xlabel="steps", ylabel="mean of the last 100 episodes")
        axes.xaxis.set_major_formatter(lambda steps, _: f"{steps / 1000:,.0f}k")
        axes.legend(lines.values(), lines, fontsize="small", loc="lower right")
    figure.savefig(PICTURE, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="what to run: all, ENV or ENV:ALGO")
    names = set(parser.parse_args().names)
    known = {"all", *(n for row in ROWS for algo in row[1] for n in (row[0], f"{row[0]}:{algo}"))}
    if names - known:
        parser.error(f"there is no {', '.join(names - known)}")
    for env, algos, _, budget, seeds in ROWS:
        for algo in algos:
            if names & {"all", env, f"{env}:{algo}"}:
                runs = [measure(env, algo, budget, seed) for seed in range(1, seeds + 1)]
                store(f"{env}:{algo}", runs)
    draw(load())
    return 0 if print_table(load()) else 1


if __name__ == "__main__":
    sys.exit(main())
