"""The pushes a second that one parameter server sustains, and what each costs it.

The server is pinned to one core, and workers that only push to the others. Real workers then show
how many pushes one of them makes, which gives the number of workers that a run can have. Each of
four servers gets every push, with a quarter of the weights, so one such server is measured too.
"""

import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from asyncrl.backend.process import dedicate_process, preload_tensorflow

dedicate_process()

import numpy as np  # noqa: E402
import psutil  # noqa: E402
from harness import metrics, train  # noqa: E402
from works import AS_IN_THE_PAPERS  # noqa: E402

from asyncrl.distributed import ps_client  # noqa: E402
from asyncrl.distributed.cluster import PS, Task, local_cluster  # noqa: E402
from asyncrl.distributed.ps_ops import StoreSpec  # noqa: E402
from asyncrl.distributed.server import start_server  # noqa: E402
from asyncrl.learning.state import VECTORS, GroupState, SharedState  # noqa: E402
from asyncrl.processes.child import Child  # noqa: E402
from asyncrl.runs.checkpoint import read_checkpoint  # noqa: E402
from asyncrl.tasks.clients import LONGEST_DELAY  # noqa: E402

NETWORKS = {
    "mlp": "--env CartPole --set optimizer.local_updates=16",  # As when the server is busy.
    "small-cnn": f"--env Breakout {AS_IN_THE_PAPERS} --network small-cnn",
    "nature-cnn": f"--env Breakout {AS_IN_THE_PAPERS} --network nature-cnn",
}
PUSHERS = 3
SECONDS = 3
REPEATS = 3


def one_real_worker(flags):
    """The number of weights, the optimizer, and one worker's pushes a second."""
    with tempfile.TemporaryDirectory() as run:
        train(*flags.split(), "--workers", 1, "--max-time", "12s", "--out", run)
        checkpoint, rows = read_checkpoint(Path(run) / "saved_model.h5"), metrics(run)
    size = sum(array.size for array in checkpoint.named("main", "weights").values())
    rate = (rows[-1]["updates"] - rows[0]["updates"]) / (rows[-1]["time"] - rows[0]["time"])
    optimizer = checkpoint.settings.optimizer
    return size, optimizer, max(rate / optimizer.local_updates, min(rate, 1 / LONGEST_DELAY))


def join(cluster, task, cores):
    os.sched_setaffinity(0, cores)
    start_server(cluster, task)


def open_store(cluster, task, size, optimizer):
    return ps_client.open_store(cluster, task, "capacity", StoreSpec({"main": size}, {}, optimizer))


def serve(cluster, cores, size, optimizer):
    """Returns samples of the pushes a second, and of the CPU seconds for each."""
    join(cluster, PS, cores)
    store = open_store(cluster, PS, size, optimizer)
    store.restore(SharedState({"main": GroupState({v: np.ones(size, "f4") for v in VECTORS})}))
    while store.count(0, 0).updates < 20 * PUSHERS:
        time.sleep(0.1)

    def read():
        cpu = sum(psutil.Process().cpu_times()[:2])
        return np.array([store.count(0, 0).updates, time.monotonic(), cpu])

    samples = []
    for _ in range(REPEATS):
        before = read()
        time.sleep(SECONDS)
        updates, seconds, cpu = read() - before
        samples.append((updates / seconds, cpu / updates))
    return samples


def push(cluster, task, cores, size, optimizer):
    join(cluster, task, cores)
    store = open_store(cluster, task, size, optimizer)
    gradient = np.random.default_rng(task.number).standard_normal(size, np.float32)
    while not store.is_ready():
        time.sleep(0.1)
    version = (0,)
    while True:
        if optimizer.local_updates == 1:
            version = store.push("main", gradient, version, 1e-4, 1, 0).version
        else:
            version = store.merge("main", [abs(gradient)] * 3, version, 1, 1, 0).version


def saturate(size, optimizer):
    first, *others = sorted(os.sched_getaffinity(0))
    with local_cluster({"ps": 1, "worker": PUSHERS}) as cluster:
        children = [Child("ps", partial(serve, cluster, [first], size, optimizer))]
        for number in range(PUSHERS):
            life = partial(push, cluster, Task("worker", number), others, size, optimizer)
            children.append(Child("pusher", life))
        try:
            ending = children[0].poll(120)
        finally:
            for child in children:
                child.kill()
    if ending is None or ending.value is None:
        raise RuntimeError(f"the parameter server failed: {ending}")
    return [statistics.median(column) for column in zip(*ending.value, strict=True)]


def main():
    preload_tensorflow()
    for name, flags in NETWORKS.items():
        size, optimizer, needed = one_real_worker(flags)
        megabits = 32e-6 * size * needed * (1 if optimizer.local_updates == 1 else len(VECTORS))
        print(f"{name}: {size:,} weights; a worker pushes {needed:.1f}/s, {megabits:,.0f} Mbit/s")
        for servers in (1, 4):
            sustained, cost = saturate(size // servers, optimizer)
            print(
                f"  {servers} server(s): {sustained:,.0f} pushes/s at {sustained * cost:.0%} of a "
                f"core ({1000 * cost:.2f} ms each); projected {sustained / needed:.0f} workers",
                flush=True,
            )
    return 0


if __name__ == "__main__":
    sys.exit(main())
