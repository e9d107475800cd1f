"""Whether a run's rollouts and replay fit."""

from pathlib import Path
from statistics import fmean

import psutil

from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Task
from asyncrl.envs.policies import Policies
from asyncrl.errors import InputError

_BYTES_BESIDE_THE_OBSERVATION = 32
_BYTES_FOR_AN_LSTM_UNIT = 2 * 2 * 4
"""Once in a rollout: an actor's and a critic's, each an output and a cell, in float32."""


def check_memory(
    settings: Settings, policies: Policies, frame_stack: int, tasks: list[Task]
) -> None:
    """Refuse rollouts or a replay that cannot work with these of the run's tasks on this host."""
    rows = [spaces for spaces in policies.values() for _ in range(spaces.width)]
    observation = fmean(sum(x.nbytes for x in spaces.allocate(1).values()) for spaces in rows)
    length = settings.algo.rollout_length
    rollouts = settings.workers * settings.envs_per_worker * len(rows) * length
    jobs = [task.job for task in tasks]
    available, share = _available_memory(), jobs.count("worker") / settings.workers
    queued = jobs.count("learner") * (1 + settings.queue_size / settings.workers)
    if (share + queued) * rollouts * observation > available:
        raise InputError(
            f"rollouts of {rollouts:,} steps in all do not fit in memory. "
            "Lower algo.rollout_length, --envs-per-worker, --workers or queue_size."
        )
    if settings.replay.name == "none":
        return
    capacity = settings.replay.capacity
    count, least = ("two rollouts", 2 * rollouts) if settings.burn_in else ("one rollout", rollouts)
    if capacity < least:
        raise InputError(
            f"replay.capacity is {capacity:,}, too small for {count} of each worker "
            f"({least:,} transitions)."
        )
    share = jobs.count("learner") if settings.central else share
    # At most an action and two outputs of the policy, for each choice or dimension.
    rest = fmean((12 if spaces.continuous else 4) * spaces.action_size for spaces in rows)
    rest += _BYTES_BESIDE_THE_OBSERVATION
    if settings.network.lstm:
        rest += _BYTES_FOR_AN_LSTM_UNIT * settings.network.lstm_units / length
    needed = share * capacity * (observation // frame_stack + rest)
    if needed > available:
        raise InputError(
            f"a replay of {capacity:,} transitions needs {needed / 1e9:,.1f} GB of memory here, "
            f"and {available / 1e9:.1f} GB is free. Lower replay.capacity."
        )


def _available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    try:
        return min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return available
