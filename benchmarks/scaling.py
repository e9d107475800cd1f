"""How asyncrl takes more cores, more workers, more steps and a larger replay."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from statistics import median

import numpy as np
from harness import metrics_so_far, pss_bytes, train_command, verdict

from asyncrl.replay.buffers import PrioritizedReplay, UniformReplay
from asyncrl.replay.storage import TransitionStorage
from tests.support.trajectories import trajectory

REPEATS = 3
BREAKOUT = "--env Breakout --envs-per-worker 16"
WARM_UP, SECONDS = 5, 30
STEPS = 150_000
"""By then the replay of 100,000 is full."""
REPLAYS = {  # An observation, its stacked frames, the smaller capacity and the batch.
    "CartPole": (np.ones(4, np.float32), 1, 100_000, 128),
    "Atari": (np.ones((4, 84, 84), np.uint8), 4, 20_000, 64),
}


def workers():
    two = sorted(os.sched_getaffinity(0))[:2]
    cores = {1: two[:1], 2: two, 8: two}
    speeds = {count: [] for count in cores}
    for seed in range(REPEATS):
        for count, each in speeds.items():
            each.append(speed_of_all(count, cores[count], seed))
    for count, each in speeds.items():
        print(f"{count} on {len(cores[count])} core(s):", *(f"{x:,.0f}" for x in each), "steps/s")
    one, both, eight = map(median, speeds.values())
    yield "2 workers on 2 cores against 1 on 1", both / one, both / one >= 1.7
    yield "8 workers against 2, on 2 cores", eight / both, eight / both >= 0.85


def speed_of_all(count, cores, seed):
    """Steps a second after the last worker has joined, which may be long after the first."""
    with running(f"{BREAKOUT} --workers {count} --seed {seed}", cores) as (_, rows_until):
        joined = rows_until("workers", count)[-1]
        first = rows_until("time", joined["time"] + WARM_UP)[-1]
        last = rows_until("time", first["time"] + SECONDS)[-1]
    return (last["step"] - first["step"]) / (last["time"] - first["time"])


def steps():
    for topology in ("workers", "central"):
        flags = f"--env CartPole --algo dqn --topology {topology} --set replay.capacity=100000"
        memory, rows = watch(flags)
        at = np.array([row["step"] for row in rows])
        speeds = np.diff(at) / np.diff([row["time"] for row in rows])
        early, late = (np.median(x) for x in np.array_split(speeds[at[:-1] > STEPS], 3)[::2])
        print(f"{topology}: {memory[0] / 1e6:.0f} and {memory[1] / 1e6:.0f} MB; ", end="")
        print(f"{early:,.0f} and {late:,.0f} steps/s")
        growth = memory[1] / memory[0]
        yield f"{topology}: memory after ten times the steps", growth, growth <= 1.05
        yield (
            f"{topology}: speed in the last third against the first",
            late / early,
            late > 0.9 * early,
        )


def watch(flags):
    """The PSS of all processes after `STEPS` and after ten times as many, and the metrics."""
    memory = []
    with running(f"{flags} --steps {11 * STEPS}") as (process, rows_until):
        for step in (STEPS, 10 * STEPS):
            rows = rows_until("step", step)
            memory.append(pss_bytes(process))
    return memory, rows


@contextmanager
def running(flags, cores=None):
    """A training's process, and a function that waits until a metric reaches a value."""

    def rows_until(metric, value):
        while process.poll() is None:
            rows = metrics_so_far(run)
            for index, row in enumerate(rows):
                if row[metric] >= value:
                    return rows[: index + 1]
            time.sleep(1)
        raise RuntimeError(f"the run ended before {metric} was {value}")

    pinned = [] if cores is None else ["taskset", "--cpu-list", ",".join(map(str, cores))]
    with tempfile.TemporaryDirectory() as run:
        command = pinned + train_command(*flags.split(), "--out", run)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                yield process, rows_until
            finally:
                process.terminate()


def replay():
    for name, (observation, depth, capacity, batch) in REPLAYS.items():
        for kind in ("uniform", "prioritized"):
            pair = [filled(kind, observation, depth, n) for n in (capacity, 10 * capacity)]
            times = [[sampling_time(each, batch) for each in pair] for _ in range(500)]
            small, large = np.median(times, axis=0)
            print(f"{name}, {kind}: {small * 1e6:.0f} and {large * 1e6:.0f} µs a batch")
            yield f"{name}, {kind}: ten times the capacity", large / small, large <= 1.5 * small


def filled(kind, observation, depth, capacity, rows=25, width=16):
    rng, storage = np.random.default_rng(0), TransitionStorage(capacity // width, 3, 0.99, depth)
    if kind == "uniform":
        buffer = UniformReplay(storage, rng)
    else:
        buffer = PrioritizedReplay(storage, rng, capacity, 0.6)
    seen = rng.integers(1, 256, (rows, width, *observation.shape)).astype(observation.dtype)
    rollout = trajectory(seen, seen, np.ones((rows, width)))
    while buffer.held < capacity:
        buffer.update_priorities(buffer.add(rollout), rng.random(rows * width))
    return buffer


def sampling_time(buffer, batch):
    """With the update of its priorities."""
    began = time.perf_counter()
    buffer.update_priorities(buffer.sample(batch, 0.4)[0], np.ones(batch))
    return time.perf_counter() - began


def main():
    parts = {part.__name__: part for part in (workers, steps, replay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only, all_met = parser.parse_args().only, True
    for part in [parts[only]] if only else parts.values():
        for what, ratio, met in part():
            print(f"  {what}: {ratio:.2f}× ({verdict(met)})", flush=True)
            all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
