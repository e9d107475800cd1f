"""Steps a second of A3C beside Stable-Baselines3's A2C, in alternation on the same cores.

Both step 32 environments with the same network and rollout length, and start-up is left out.
The peer first tries its thread counts and vector environments, and keeps the fastest.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import metrics, train, verdict

HERE = Path(__file__).parent
PEER_PACKAGES = ["torch==2.13.0", "stable-baselines3==2.9.*", "ale-py", "opencv-python-headless"]
WORKERS, ENVS_PER_WORKER = 2, 16
CASES = {  # game: (network, rollout length, warm-up seconds, timed seconds, target ratio)
    "CartPole": ("mlp", 16, 2, 10, 2.5),
    "Breakout": ("nature-cnn", 20, 3, 20, 1.5),
}
PEER_SETUPS = ["--threads 1", "--threads 2", "--threads 2 --subprocesses"]


def install_peer(venv):
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", *PEER_PACKAGES], check=True)


def peer_speed(venv, game, setup):
    _, rollout, warm_up, seconds, _ = CASES[game]
    flags = (
        f"{game} --envs {WORKERS * ENVS_PER_WORKER} --rollout {rollout} "
        f"--warm-up {warm_up} --seconds {seconds} {setup}"
    )
    command = [venv / "bin/python", HERE / "peer_a2c.py", *flags.split()]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def our_speed(game):
    network, rollout, warm_up, seconds, _ = CASES[game]
    flags = (
        f"--env {game} --workers {WORKERS} --envs-per-worker {ENVS_PER_WORKER} --network {network} "
        f"--set algo.rollout_length={rollout} --max-time {warm_up + seconds + 1}"
    )
    with tempfile.TemporaryDirectory() as run:
        train(*flags.split(), "--out", run)
        first, *_, last = [row for row in metrics(run) if row["time"] >= warm_up]
    return (last["step"] - first["step"]) / (last["time"] - first["time"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer-venv", type=Path, default=HERE / ".peer-venv")
    options = parser.parse_args()
    install_peer(options.peer_venv)
    all_met = True
    for game in options.games or CASES:
        trials = {setup: peer_speed(options.peer_venv, game, setup) for setup in PEER_SETUPS}
        print(f"{game}, peer's trials:", ", ".join(f"{k}: {v:,.0f}" for k, v in trials.items()))
        setup = max(trials, key=trials.get)
        ours, theirs = [], []
        for _ in range(options.repeats):
            ours.append(our_speed(game))
            theirs.append(peer_speed(options.peer_venv, game, setup))
            print(f"{game}: asyncrl {ours[-1]:,.0f}, peer {theirs[-1]:,.0f} steps/s", flush=True)
        ratio, target = statistics.median(ours) / statistics.median(theirs), CASES[game][-1]
        all_met &= ratio >= target
        print(f"{game}: {ratio:.2f}× by the medians (target {target}, {verdict(ratio >= target)})")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
