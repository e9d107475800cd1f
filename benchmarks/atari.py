"""An hour of an Atari game with PPO's preset, and an hour of Stable-Baselines3's A2C after it.

It records both curves in atari.json, draws them, and films a Breakout agent that meets its target.
Other games and other machines keep their last results.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import imageio_ffmpeg
from contenders import install, race_ours, race_peer
from harness import evaluate, verdict
from matplotlib.figure import Figure

RESULTS = Path(__file__).with_name("atari.json")
PICTURE = Path(__file__).parents[1] / "docs/images/atari.png"
CLIP = PICTURE.with_name("breakout.gif")
TARGETS = {"Breakout": 100, "Pong": 15}
POINTS = 60
OURS, PEER = "asyncrl PPO", "Stable-Baselines3 A2C"
# RL Baselines3 Zoo's settings, on the cores in the way that speed.py finds fastest.
A2C = {
    "algo": "A2C",
    "envs": 16,
    "settings": {"ent_coef": 0.01, "vf_coef": 0.25},
    "tf_like_rmsprop": True,
    "threads": 2,
    "subprocesses": True,
}


def curve(race):
    """Minutes, steps and the raw mean of the last 100 games, thinned out back from the end."""
    marks = [[round(t / 60, 2), n, round(x, 2)] for t, n, x in race.marks if x is not None]
    if not marks:
        sys.exit("too few games ended to give a score; raise --minutes")
    return marks[:: -max(1, len(marks) // POINTS)][::-1]


def draw(results):
    figure = Figure(figsize=(0.5 + 3.5 * len(results), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for axes, (title, curves) in zip(panels, results.items(), strict=True):
        for name, marks in curves.items():
            minutes, _, scores = zip(*marks, strict=True)
            axes.plot(minutes, scores, label=name)
        axes.set(title=title, xlabel="minutes of training", xlim=0)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
    panels[0].set_ylabel("raw score, mean of the last 100 games")
    figure.savefig(PICTURE, dpi=120)


def make_clip(run, path):
    """The first game, at twice its speed."""
    video = run / "game.mp4"
    evaluate(run / "saved_model.h5", "--episodes", 1, "--fps", 30, "--video", video)
    filters = "split[a][b];[a]palettegen=16[p];[b][p]paletteuse=dither=none"
    command = ["-y", "-loglevel", "error", "-t", "60", "-i", video, "-vf", filters, path]
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *command], check=True)


def record(title, curves):
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    results[title] = curves
    results = dict(sorted(results.items()))
    lines = [f' "{key}": {json.dumps(value)}' for key, value in results.items()]
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    draw(results)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(TARGETS))
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--machine", default="this machine", help="its name in the chart")
    parser.add_argument("--alone", action="store_true", help="leave the peer out")
    parser.add_argument("--out", type=Path, help="keep asyncrl's runs in this folder")
    options = parser.parse_args()
    seconds, all_met = 60 * options.minutes, True
    if not options.alone:
        install("sb3")
    for game in options.games:
        title = f"{game}, {options.machine}"
        with tempfile.TemporaryDirectory() as scratch:
            flags, run = f"--env {game} --algo ppo --workers 2", Path(options.out or scratch, game)
            curves = {OURS: curve(race_ours(flags, seconds, out=run))}
            record(title, curves)
            met = game in TARGETS and curves[OURS][-1][2] >= TARGETS[game]
            if game == "Breakout" and met:
                make_clip(run, CLIP)
        if not options.alone:
            curves[PEER] = curve(race_peer("sb3", A2C | {"env": game}, seconds))
            record(title, curves)
        for name, marks in curves.items():
            print(f"{game}, {name}: {marks[-1][2]} after {marks[-1][1]:,} steps", flush=True)
        if game in TARGETS:
            all_met &= met
            print(f"  target {TARGETS[game]}: {verdict(met)}", flush=True)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
