"""Where a learner's batches come from: each new rollout itself, a replay that it feeds, or both."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.config.presets import TransitionSettings
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import agents_in
from asyncrl.learning.replica import Replica
from asyncrl.replay.buffers import PrioritizedReplay, UniformReplay
from asyncrl.replay.custom import CustomReplay
from asyncrl.replay.hindsight import HindsightStorage
from asyncrl.replay.refill import Refill, step_ids
from asyncrl.replay.storage import SequenceStorage, Storage, TransitionStorage
from asyncrl.rl.exploration import anneal
from asyncrl.rl.n_step import n_step_transitions
from asyncrl.rl.trajectory import Named, Rollout, Trajectory, columns_of, side_by_side

_BYTES_AT_ONCE = 200_000
"""Of observations, so that the batches stay in the processor's cache."""


class BatchSource(Protocol):
    @property
    def held(self) -> int | None:
        """The transitions in its replay, if it has one."""

    def batches(self, rollout: Rollout, progress: float) -> Iterator[Any]:
        """Take in a rollout, and give the batches that are now due."""

    def set_priorities(self, priorities: np.ndarray) -> None:
        """Set those of the latest batch."""


class Fresh:
    """Each rollout is learned from once."""

    held = None

    def __init__(self, n_step: int | None, gamma: float) -> None:
        self._n_step = n_step
        self._gamma = gamma

    def batches(self, rollout: Rollout, progress: float) -> Iterator[Any]:
        if not rollout.trajectory.valid.any():
            return
        if self._n_step is None:
            yield rollout.trajectory
        else:
            yield n_step_transitions(rollout.trajectory, self._n_step, self._gamma)

    def set_priorities(self, priorities: np.ndarray) -> None:
        pass


class Pooled(Fresh):
    """Regroups new rollouts into batches of a fixed width, however many workers there are."""

    def __init__(self, columns: int) -> None:
        self._columns = columns
        self._waiting: list[Trajectory] = []

    def batches(self, rollout: Rollout, progress: float) -> Iterator[Any]:
        trajectory, start = rollout.trajectory, 0
        while start < len(trajectory.weights):
            room = self._columns - sum(len(x.weights) for x in self._waiting)
            self._waiting.append(columns_of(trajectory, slice(start, start + room)))
            start += room
            if start <= len(trajectory.weights):
                batch, self._waiting = side_by_side(self._waiting), []
                if batch.valid.any():
                    yield batch


class Replayed:
    """After the warm-up, `ratio` transitions are sampled for each one that is added."""

    def __init__(self, replay: UniformReplay, settings: Settings, warmup: int, length: int) -> None:
        """Each sample is worth `length` transitions."""
        self._samples = max(1, settings.replay.batch_size // length)
        self._batch_size = self._samples * length
        self._replay = replay
        self._settings = settings
        self._warmup = warmup
        self._owed = 0.0
        self._slots = np.zeros(0, np.int64)
        self._serials: dict[int, int] = {}

    @property
    def held(self) -> int:
        return self._replay.held

    def batches(self, rollout: Rollout, progress: float) -> Iterator[Any]:
        self._owed += self._add(rollout)
        if rollout.priorities is not None:
            self.set_priorities(rollout.priorities)
        due, self._owed = divmod(self._owed, self._batch_size)
        most = self._most_batches_at_once(rollout.trajectory)
        for done in range(0, int(due), most):
            count = min(most, int(due) - done)
            batch = self._sample(progress, count)
            yield from batch.split(count) if count > 1 else [batch]

    def set_priorities(self, priorities: np.ndarray) -> None:
        self._replay.update_priorities(self._slots, priorities)

    def begin_refill(self, width: int) -> Refill:
        """Before any rollout has come. One environment has this many rows."""
        storage = self._replay.storage
        return Refill(storage, len(storage.times) * self._settings.envs_per_worker * width)

    def end_refill(self, refill: Refill, priorities: list[Named]) -> None:
        refill.finish()
        if refill.steps:
            self._replay.adopt(priorities)
            self._warmup -= refill.steps

    def priorities(self) -> Named:
        return self._replay.priorities()

    def _add(self, rollout: Rollout) -> float:
        """Returns how many transitions are to be replayed for it."""
        lane = rollout.worker % self._settings.workers if self._settings.central else 0
        if self._serials.get(lane) != rollout.serial - 1:
            self._replay.interrupt(lane)
        self._serials[lane] = rollout.serial
        self._slots = self._replay.add(rollout.trajectory, lane, step_ids(rollout).ravel())
        added = int(rollout.trajectory.valid.sum())
        self._warmup -= added
        is_ready = self._warmup <= 0 and self._replay.can_sample(self._slots)
        return self._settings.replay.ratio * added if is_ready else 0.0

    def _most_batches_at_once(self, trajectory: Trajectory) -> int:
        """Small batches cost what the NumPy calls do. But priorities change with each update."""
        if not self._replay.is_uniform_over_transitions:
            return 1
        size = sum(x[0, 0].nbytes for x in trajectory.observations.values())
        return max(1, _BYTES_AT_ONCE // (self._batch_size * size))

    def _sample(self, progress: float, batches: int = 1) -> Any:
        options, stages = self._settings.replay, self._settings.schedule_stages
        beta = anneal(options.beta, 1.0, progress, options.beta_schedule, stages)
        self._slots, batch = self._replay.sample(batches * self._samples, beta)
        return batch


class FreshAndReplayed(Replayed):
    """Each rollout, and then a Poisson number of batches of older ones (Wang et al. 2017)."""

    def __init__(
        self, replay: UniformReplay, settings: Settings, warmup: int, rng: np.random.Generator
    ) -> None:
        super().__init__(replay, settings, warmup, settings.algo.rollout_length)
        self._rng = rng

    def batches(self, rollout: Rollout, progress: float) -> Iterator[Any]:
        owed = self._add(rollout)
        self._slots = self._slots[: rollout.trajectory.rewards.shape[1]]
        if rollout.trajectory.valid.any():
            yield rollout.trajectory
        for _ in range(self._rng.poisson(owed / self._batch_size)):
            yield self._sample(progress)


def make_batch_source(
    policies: PolicySet, policy: str, frame_stack: int, rng: np.random.Generator
) -> BatchSource:
    """A policy's share of the central learner's replay, or else of one worker's."""
    settings, algorithm = policies.settings, policies.algorithms[policy]
    options, algo, n_step = settings.replay, settings.algo, algorithm.n_step
    if options.name == "none":
        width = algorithm.batch_columns
        return Fresh(n_step, algo.gamma) if width is None else Pooled(width)
    lanes = settings.workers if settings.central else 1
    all_columns = settings.workers * settings.envs_per_worker * agents_in(policies.spaces)
    columns = lanes * settings.envs_per_worker * algorithm.spaces.width
    rows = options.capacity // all_columns
    storage: Storage
    if n_step is None:
        storage = SequenceStorage(rows, algo.rollout_length, frame_stack, lanes, settings.burn_in)
    elif options.hindsight:
        storage = HindsightStorage(rows, algo.gamma, frame_stack, lanes, rng)
    else:
        storage = TransitionStorage(rows, n_step, algo.gamma, frame_stack, lanes)
    if options.name == "uniform":
        replay = UniformReplay(storage, rng)
    elif options.name == "prioritized":
        replay = PrioritizedReplay(storage, rng, rows * columns, options.alpha)
    else:
        replay = CustomReplay(storage, rng, rows * columns, options)
    # A small replay is as warm as it can get once it is full.
    warmup = min(options.warmup * columns // all_columns, rows * columns)
    if not isinstance(algo, TransitionSettings):
        return FreshAndReplayed(replay, settings, warmup, rng)
    return Replayed(replay, settings, warmup, algo.rollout_length if n_step is None else 1)


def make_batch_sources(replica: Replica, frame_stack: int) -> dict[str, BatchSource]:
    policies = replica.policies
    return {
        name: make_batch_source(policies, name, frame_stack, replica.rng)
        for name in policies.spaces
    }
