"""One timed training, by asyncrl or by a peer in a virtual environment of its own."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
from harness import metrics, pss_bytes, train_command

PEERS = Path(__file__).resolve().parent / "peers"
TORCH = "torch==2.13.0"
PACKAGES = {
    "sb3": [
        TORCH,
        "stable-baselines3==2.9.*",
        "ale-py",
        "opencv-python-headless",
        "gymnasium[box2d,mujoco]",
    ],
    "sbx": [TORCH, "sbx-rl==0.28.*", "gymnasium[mujoco]"],
    "rllib": [TORCH, "ray[rllib]==2.61.*"],
    "sample_factory": [
        TORCH,
        "sample-factory==2.1.*",
        "numpy<2",
        "envpool==0.8.4",
        "ale-py==0.8.1",
        "setuptools<80",
        "shimmy<2",
    ],
}
# Ray's servers listen on every interface, so each peer gets a network with nothing but loopback.
ISOLATED = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"', "sh"]
PATIENCE_SECONDS = 120
SECONDS_BETWEEN_READINGS = 5


class Race(NamedTuple):
    start_up: float
    """Seconds from the command to the start of training."""
    marks: list
    """Seconds of training, steps, and the mean of the last 100 episodes or None."""
    seconds_to_goal: float | None = None
    """None if it had none, or did not reach it."""
    memory: int = 0
    """The most bytes that its processes held together, of a reading every few seconds."""

    def speed(self, warm_up):
        first, *_, last = [mark for mark in self.marks if mark[0] >= warm_up]
        return (last[1] - first[1]) / (last[0] - first[0])


def install(peer):
    venv = PEERS / ".venvs" / peer
    if not venv.exists():
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", *PACKAGES[peer]], check=True)


def peak_memory(process, seconds=math.inf):
    """Wait until the process ends, or for this long."""
    peak, deadline = 0, time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        try:
            process.wait(SECONDS_BETWEEN_READINGS)
        except (subprocess.TimeoutExpired, psutil.TimeoutExpired):
            with suppress(psutil.Error):
                peak = max(peak, pss_bytes(process))
    return peak


def race_ours(flags, seconds, seed=1, goal=None):
    limits = ["--max-time", seconds, *([] if goal is None else ["--stop-at-return", goal])]
    with tempfile.TemporaryDirectory() as run:
        command = train_command(*flags.split(), *limits, "--seed", seed, "--out", run)
        began, log = time.time(), Path(run) / "metrics.jsonl"
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=PEERS.parent) as process:
            while process.poll() is None and not (log.exists() and log.stat().st_size):
                time.sleep(0.05)
            first_row_after = time.time() - began
            memory = peak_memory(process)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        rows = metrics(run)
    marks = [(row["time"], row["step"], row["return_mean"]) for row in rows]
    # The last row includes the winding down, in which the score may have moved off the goal.
    has_won = goal is not None and rows[-1]["time"] < seconds and rows[-1]["episodes"] >= 100
    return Race(
        first_row_after - marks[0][0], marks[:-1], rows[-1]["time"] if has_won else None, memory
    )


def race_peer(peer, job, seconds, seed=1, goal=None):
    job = json.dumps({**job, "seconds": seconds, "seed": seed, "goal": goal})
    command = [*ISOLATED, PEERS / ".venvs" / peer / "bin/python", PEERS / f"run_{peer}.py", job]
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        began = time.time()
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        try:
            memory = peak_memory(process, seconds + PATIENCE_SECONDS)
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    member.kill()
        if not (record := Path(folder) / "marks.json").exists():
            output.seek(0)
            raise RuntimeError(f"{peer} failed on {job}:\n{output.read()[-4000:]}")
        marks = json.loads(record.read_text())
    first = marks[0][0]
    marks = [(when - first, steps, score) for when, steps, score in marks]
    won = [when for when, _, score in marks if None not in (goal, score) and score >= goal]
    return Race(first - began, marks, min(won, default=None), memory)
