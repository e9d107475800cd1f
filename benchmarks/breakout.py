"""Thirty minutes of Breakout with 8 workers: the score and its curve."""

import argparse
import sys
from pathlib import Path

from harness import metrics, train, verdict
from matplotlib.figure import Figure

TARGET = 20
RANDOM_PLAY = 1.7


def draw_curve(rows, path):
    rows = [row for row in rows if row["return_mean"] is not None]
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot([row["time"] / 60 for row in rows], [row["return_mean"] for row in rows])
    axes.axhline(RANDOM_PLAY, color="grey", linestyle=":")
    axes.annotate("random play", (rows[-1]["time"] / 60, RANDOM_PLAY), ha="right", va="bottom")
    axes.set(
        title=f"A3C on Breakout: 8 workers, {rows[-1]['step'] / 1e6:.1f}M steps",
        xlabel="minutes of training",
        ylabel="raw score, mean of the last 100 games",
        xlim=0,
        ylim=0,
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "run", type=Path, help="a new run directory, or a finished one to report on"
    )
    parser.add_argument(
        "--pictures", type=Path, help="where the curve goes (default: the run directory)"
    )
    options = parser.parse_args()
    run, pictures = options.run, options.pictures or options.run
    if not run.exists():
        train("--env", "Breakout", "--workers", 8, "--max-time", "30m", "--out", run)
    rows = metrics(run)
    draw_curve(rows, pictures / "breakout-curve.png")
    last = rows[-1]
    met = last["return_mean"] >= TARGET
    print(
        f"last 100 games: {last['return_mean']:.1f} (target {TARGET}, {verdict(met)}) "
        f"after {last['step']:,} steps in {last['time']:.0f} s"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
