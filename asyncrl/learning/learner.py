"""The learning loop: rollouts in, clipped and finite gradients out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.envs.policies import qualified
from asyncrl.errors import RunError
from asyncrl.learning.batches import BatchSource
from asyncrl.learning.replica import Replica
from asyncrl.networks.local import variables_of
from asyncrl.rl.trajectory import Rollout, Trajectory

Apply = Callable[[str, Tensor, Tensor], list[Any]]
"""From a group, its gradient and a learning rate to the operations that update it."""

_MOST_SKIPPED = 100
"""The run stops when a stretch of a group's gradients has this many more bad ones than good."""


class Update(NamedTuple):
    group: str
    gradient: np.ndarray | None
    """It is None if the update has been applied already."""
    learning_rate: float


class Learner:
    """Trains every policy, each from its own batches and with no regard for the others."""

    def __init__(
        self, replica: Replica, sources: dict[str, BatchSource], apply: Apply | None = None
    ) -> None:
        """With `apply`, a gradient is used where it is computed, and never leaves its device."""
        self._replica = replica
        self._sources = sources
        self._apply = apply
        self._traced = cache(self._trace)
        self._excess_skips: Counter[str] = Counter()
        self.statistics: dict[str, np.ndarray] = {}
        """Scalars from the latest updates."""
        self.counts: Counter[str] = Counter()
        """The transitions that were `added` and `replayed`, and the gradients `skipped`."""

    @property
    def replay_size(self) -> int | None:
        sizes = [source.held for source in self._sources.values() if source.held is not None]
        return sum(sizes) if sizes else None

    def updates(self, rollouts: list[Rollout], progress: float) -> Iterator[Update]:
        """Each update that is due, from the weights as they are when it is asked for."""
        networks, rng, timings = self._replica.networks, self._replica.rng, self._replica.timings
        for rollout in rollouts:
            factor = self._replica.normalizers.reward_factor(rollout.policy)
            source = self._sources[rollout.policy]
            has_replay = source.held is not None
            for batch in source.batches(rollout, progress):
                fresh = not has_replay or batch is rollout.trajectory
                if has_replay:
                    length = (
                        self._replica.settings.algo.rollout_length
                        if isinstance(batch, Trajectory)
                        else 1
                    )
                    self.counts["replayed"] += 0 if fresh else length * len(batch.weights)
                    timings.lap("replay")
                if networks.is_noisy:  # With the noise that acted, a new trajectory is on-policy.
                    acted = fresh and isinstance(batch, Trajectory)
                    networks.set_noise(rollout.noise if acted else int(rng.integers(2**62)))
                scaled = batch if factor == 1 else batch.scaled(factor)
                yield from self._learn(rollout.policy, scaled, fresh, progress)
            if has_replay:
                self.counts["added"] += int(rollout.trajectory.valid.sum())
                timings.lap("replay")

    def _learn(self, policy: str, batch: Any, fresh: bool, progress: float) -> Iterator[Update]:
        algorithm = self._replica.policies.algorithms[policy]
        revision = self._replica.revision
        notes = self._traced(policy, None, fresh, revision)(batch)
        for group, data in algorithm.updates(batch, notes, self._replica.rng):
            rate = algorithm.learning_rate(group, progress)
            results = self._traced(policy, group, fresh, revision)(data, np.array(rate))
            if self._must_skip(qualified(policy, group), float(results["gradient_norm"])):
                continue
            if "priorities" in results:
                self._sources[policy].set_priorities(results.pop("priorities"))
            gradient = results.pop("gradient", None)
            algorithm.adapt(results)
            if group == algorithm.value_group:
                results["learning_rate"] = np.array(rate)
            else:
                results[f"{group}_gradient_norm"] = results.pop("gradient_norm")
            self.statistics |= {qualified(policy, name): x for name, x in results.items()}
            self._replica.timings.lap("gradient")
            yield Update(qualified(policy, group), gradient, rate)

    def _must_skip(self, group: str, gradient_norm: float) -> bool:
        is_broken = not math.isfinite(gradient_norm)
        self._excess_skips[group] = max(0, self._excess_skips[group] + (1 if is_broken else -1))
        self.counts["skipped"] += is_broken
        if self._excess_skips[group] >= _MOST_SKIPPED:
            raise RunError(
                "gradients keep being NaN or infinite. None of them was applied. Lower "
                "optimizer.learning_rate, or let asyncrl normalize rewards and observations."
            )
        return is_broken

    def _trace(self, policy: str, group: str | None, fresh: bool, revision: int) -> Any:
        """New and replayed trajectories may differ in width, so each has a graph of its own."""
        networks, algorithm = self._replica.networks, self._replica.policies.algorithms[policy]
        if group is None:
            return networks.trace(partial(algorithm.annotate, networks.of(policy)[0]))
        return networks.trace(partial(self._graph, policy, group))

    def _graph(self, policy: str, group: str, batch: Any, rate: Tensor) -> dict[str, Tensor]:
        online, targets = self._replica.networks.of(policy)
        algorithm = self._replica.policies.algorithms[policy]

        def terms() -> tuple[list[Tensor], Loss]:
            loss = algorithm.loss(group, online, targets, batch)
            weights = online[group].trainable_variables
            penalties = [x.regularizer(x) for x in weights if x.regularizer is not None]
            return [loss.value, *penalties], loss

        parts, loss = self._replica.networks.differentiate(terms, variables_of(online[group]))
        gradient = tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)
        norm = tf.sqrt(2 * tf.nn.l2_loss(gradient))
        limit = algorithm.settings.optimizer.max_grad_norm
        if limit is not None:
            gradient *= limit / tf.maximum(norm, limit)
        results = {"gradient_norm": norm, **loss.statistics}
        needs_priorities = algorithm.settings.replay.name == "prioritized"
        if loss.priorities is not None or (needs_priorities and group == algorithm.value_group):
            results["priorities"] = loss.required_priorities()
        if self._apply is None:
            return {**results, "gradient": gradient}
        with tf.control_dependencies(list(results.values())):  # These read the old weights.
            gradient = tf.identity(gradient)
        apply = partial(self._apply, qualified(policy, group), gradient, rate)

        def applied() -> Tensor:
            with tf.control_dependencies(apply()):
                return tf.identity(norm)

        return results | {"gradient_norm": tf.cond(tf.math.is_finite(norm), applied, lambda: norm)}
