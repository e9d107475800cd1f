"""SIGKILL one run at 20 random moments, start-up and saves included, and resume it each time."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import psutil
from harness import metrics, train_command, verdict

KILLS = 20
MARK = "ASYNCRL_KILLS_RUN"
"""Every process of the run inherits this variable, which finds it even if it is orphaned."""


def saved_step(run):
    if not (run / "saved_model.h5").exists():
        return 0
    with h5py.File(run / "saved_model.h5") as file:
        return int(file.attrs["step"])


def survivors(run, patience=5):
    deadline = time.monotonic() + patience
    while True:
        processes = psutil.process_iter(["environ"])
        left = [p for p in processes if (p.info["environ"] or {}).get(MARK) == str(run)]
        if not left or time.monotonic() > deadline:
            return left
        time.sleep(0.1)


def start(run, *flags):
    environment = {**psutil.Process().environ(), MARK: str(run)}
    return subprocess.Popen(train_command(*flags), stdout=subprocess.DEVNULL, env=environment)


def main():
    rng = random.Random(0)
    faults = 0
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        flags = [
            "--env",
            "CartPole",
            "--algo",
            "dqn",
            "--workers",
            "4",
            "--steps",
            "100M",
            "--save-every",
            "0.2s",
        ]
        process = start(run, *flags, "--out", run)
        while process.poll() is None and not (run / "config.yaml").exists():
            time.sleep(0.05)
        for kill in range(1, KILLS + 1):
            before, delay = saved_step(run), rng.uniform(0.2, 14)
            time.sleep(delay)
            was_running = process.poll() is None
            process.kill()
            process.wait()
            left, after = survivors(run), saved_step(run)
            faults += bool(left) or not was_running or after < before
            print(f"kill {kill} at {delay:.1f} s: step {after:,}, {len(left)} left", flush=True)
            last = ["--steps", after + 20_000] if kill == KILLS else []
            process = start(run, "--resume", run, *last)
        steps = [row["step"] for row in metrics(run)] if process.wait() == 0 else []
        finished = bool(steps) and steps == sorted(steps) and steps[-1] >= after + 20_000
        met = finished and not faults and not survivors(run)
    print(f"{KILLS} kills, {faults} faults, last resume finished: {finished} ({verdict(met)})")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
