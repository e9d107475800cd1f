"""Whether a run fits in the memory that is free."""

from statistics import fmean

from asyncrl.config.machine import available_memory
from asyncrl.config.settings import Settings
from asyncrl.distributed.cluster import Task
from asyncrl.envs.goals import Goals
from asyncrl.envs.inspection.problem import Footprint
from asyncrl.envs.policies import Policies
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError

_MB = 1_000_000
_TENSORFLOW = 500 * _MB
"""The master and the supervisor, with the modules that every task shares with them."""
_PROCESS = {"ps": 110 * _MB, "worker": 140 * _MB, "learner": 180 * _MB}
"""As measured with TensorFlow 2.22 and the default networks."""
_CONVOLUTIONS = 60 * _MB
"""In each process that runs them, beside the batches."""
_COPIES_IN_AN_UPDATE = 5
"""Of a batch's observations: as they came, and in float32."""
_BYTES_BESIDE_THE_OBSERVATION = 40
_BYTES_FOR_AN_LSTM_UNIT = 2 * 2 * 4
"""Once in a rollout: an actor's and a critic's, each an output and a cell, in float32."""


class MemoryShortage(InputError):
    """The run needs more memory than is free."""


def check_memory(
    settings: Settings,
    policies: Policies,
    frame_stack: int,
    tasks: list[Task],
    footprint: Footprint | None,
) -> None:
    """Refuse a run that cannot work with these of its tasks on this host.

    A task that checks for itself gives no `footprint`, and its process has been started already.
    """
    rows, observation = _rows_of(policies), _observation_bytes(policies)
    length, capacity = settings.algo.rollout_length, settings.replay.capacity
    rollout = settings.envs_per_worker * len(rows) * length
    workers, learners = (sum(x.job == job for x in tasks) for job in ("worker", "learner"))
    learning = learners if settings.central else workers
    held = workers + learners * settings.queue_size + learning * _COPIES_IN_AN_UPDATE
    needs = {"rollouts (algo.rollout_length)": held * rollout * observation}
    if settings.replay.name != "none":
        share = learners if settings.central else workers / settings.workers
        needs["the replay (replay.capacity)"] = share * replay_bytes(
            settings, policies, frame_stack
        )
    if footprint is not None:
        evaluators = int(settings.evaluation.every is not None)
        jobs = [task.job for task in tasks] + ["worker"] * evaluators
        processes = _TENSORFLOW + sum(_PROCESS[job] for job in jobs)
        processes += (workers + learners) * _CONVOLUTIONS * settings.convolutions
        # A cluster spec or --hosts fixes the number of workers, and 1 cannot be lowered.
        flag = " (--workers)" * (1 < workers == settings.workers)
        needs[f"processes{flag}"] = processes + (workers + evaluators) * footprint.shared
        copies = workers * settings.envs_per_worker + evaluators
        flag = " (--envs-per-worker)" * (settings.envs_per_worker > 1)
        needs[f"environments{flag}"] = copies * footprint.each_copy
    if (needed := sum(needs.values())) > (available := available_memory()):
        largest = sorted(
            (name for name in needs if needs[name] > needed / 20), key=needs.__getitem__
        )
        parts = ", ".join(f"{needs[name] / 1e9:,.1f} GB for {name}" for name in reversed(largest))
        raise MemoryShortage(
            f"the run needs about {needed / 1e9:,.1f} GB of memory here, and {available / 1e9:.1f} "
            f"GB is free. Free some, or lower one of these: {parts}."
        )
    count, least = ("two rollouts", 2 * rollout) if settings.burn_in else ("one rollout", rollout)
    if settings.replay.name != "none" and capacity < least * settings.workers:
        raise InputError(
            f"replay.capacity is {capacity:,}, which is too small for {count} of each worker "
            f"({least * settings.workers:,} transitions)."
        )


def replay_bytes(settings: Settings, policies: Policies, frame_stack: int) -> float:
    """The size of the whole run's replay, once it is full."""
    rows, replay = _rows_of(policies), settings.replay
    # At most an action and two outputs of the policy, for each choice or dimension.
    step = fmean(12 * spaces.actions.amounts + 4 * spaces.actions.options for spaces in rows)
    step += _observation_bytes(policies) // frame_stack + _BYTES_BESIDE_THE_OBSERVATION
    if settings.network.lstm:
        step += _BYTES_FOR_AN_LSTM_UNIT * settings.network.lstm_units / settings.algo.rollout_length
    if replay.hindsight:
        goal = Goals(rows[0]).desired(rows[0].allocate(1))
        step += replay.hindsight_goals * (5 + sum(x.nbytes for x in goal.values()))
    return replay.capacity * step


def _rows_of(policies: Policies) -> list[Spaces]:
    return [spaces for spaces in policies.values() for _ in range(spaces.width)]


def _observation_bytes(policies: Policies) -> float:
    return fmean(sum(x.nbytes for x in row.allocate(1).values()) for row in _rows_of(policies))
