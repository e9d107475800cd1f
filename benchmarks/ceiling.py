"""Steps a second of the environments alone, on every core: no trainer can make more."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import numpy as np

from asyncrl.config.machine import usable_cores
from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE

SECONDS = 5


def step_randomly(name, size):
    with closing(make_batch(EnvSettings(name=name), size)) as envs:
        space = envs.policies[SOLE].action
        choices = [np.array([space.sample() for _ in range(size)]) for _ in range(101)]
        envs.reset(list(range(size)))
        steps, began = 0, time.perf_counter()
        while (seconds := time.perf_counter() - began) < SECONDS:
            for actions in choices:
                envs.step({SOLE: actions})
            steps += len(choices) * size
    return steps / seconds


def ceiling(name, size):
    cores = usable_cores()
    with ProcessPoolExecutor(cores) as pool:
        return sum(pool.map(step_randomly, [name] * cores, [size] * cores))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env")
    parser.add_argument("--envs-per-core", type=int, default=16)
    options = parser.parse_args()
    print(f"{ceiling(options.env, options.envs_per_core):,.0f} steps/s")
