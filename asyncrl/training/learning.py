"""The learning loop: rollouts in, clipped and finite gradients out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from asyncrl.backend.calls import Traced
from asyncrl.backend.framework import Tensor, tf
from asyncrl.envs.policies import qualified
from asyncrl.errors import RunError
from asyncrl.networks.local import variables_of
from asyncrl.rl.trajectory import Rollout, Trajectory, Transitions
from asyncrl.training.experience import Experience, Pooled
from asyncrl.training.kit import Kit

Apply = Callable[[str, Tensor, Tensor], list[Any]]
"""From a group, its gradient and a learning rate to the operations that update it."""

_MOST_SKIPPED = 100
"""The run stops when a stretch of a group's gradients has this many more bad ones than good."""


class Update(NamedTuple):
    group: str
    gradient: np.ndarray | None
    """None if it has been applied already."""
    learning_rate: float


class Learner:
    """Of every policy. Each has its own experience, and learns as if the others were scenery."""

    def __init__(
        self, kit: Kit, experience: dict[str, Experience], apply: Apply | None = None
    ) -> None:
        """With `apply`, a gradient is used where it is computed, and never leaves its device."""
        self._kit = kit
        self._experience = experience
        self._apply = apply
        self._traced = cache(self._trace)
        self._suspicion: Counter[str] = Counter()
        self.statistics: dict[str, np.ndarray] = {}
        """Scalars from the latest updates."""

    def updates(self, rollouts: list[Rollout], progress: float) -> Iterator[Update]:
        """Each update that is due, from the weights as they are when it is asked for."""
        networks, rng, meter = self._kit.networks, self._kit.rng, self._kit.meter
        for rollout in rollouts:
            factor = self._kit.normalizers.reward_factor(rollout.policy)
            experience = self._experience[rollout.policy]
            has_replay = experience.held is not None
            for batch in experience.batches(rollout, progress):
                fresh = batch is rollout.trajectory or isinstance(experience, Pooled)
                if has_replay:
                    meter.replayed += 0 if fresh else self._transitions_in(batch)
                    meter.lap("replay")
                if networks.is_noisy:  # With the noise that acted, a new trajectory is on-policy.
                    networks.set_noise(rollout.noise if fresh else int(rng.integers(2**62)))
                scaled = batch if factor == 1 else batch.scaled(factor)
                yield from self._learn(rollout.policy, scaled, fresh, progress)
            if has_replay:
                meter.added += int(rollout.trajectory.valid.sum())
                meter.replay_sizes[rollout.policy] = experience.held or 0
                meter.lap("replay")

    def _transitions_in(self, batch: Trajectory | Transitions) -> int:
        is_sequences = isinstance(batch, Trajectory)
        return len(batch.weights) * (
            self._kit.lineup.settings.algo.rollout_length if is_sequences else 1
        )

    def _learn(self, policy: str, batch: Any, fresh: bool, progress: float) -> Iterator[Update]:
        algorithm = self._kit.lineup.algorithms[policy]
        notes = self._traced(policy, None, fresh)(batch)
        for group, data in algorithm.updates(batch, notes, self._kit.rng):
            rate = algorithm.learning_rate(group, progress)
            results = self._traced(policy, group, fresh)(data, np.array(rate))
            if self._must_skip(qualified(policy, group), float(results["gradient_norm"])):
                continue
            if "priorities" in results:
                self._experience[policy].set_priorities(results.pop("priorities"))
            gradient = results.pop("gradient", None)
            algorithm.adapt(results)
            if group == algorithm.value_group:
                results["learning_rate"] = np.array(rate)
            else:
                results[f"{group}_gradient_norm"] = results.pop("gradient_norm")
            self.statistics |= {qualified(policy, name): x for name, x in results.items()}
            self._kit.meter.lap("gradient")
            yield Update(qualified(policy, group), gradient, rate)

    def _must_skip(self, group: str, gradient_norm: float) -> bool:
        is_broken = not math.isfinite(gradient_norm)
        self._suspicion[group] = max(0, self._suspicion[group] + (1 if is_broken else -1))
        self._kit.meter.skipped += is_broken
        if self._suspicion[group] >= _MOST_SKIPPED:
            raise RunError(
                "gradients keep being NaN or infinite. None of them was applied. Lower "
                "optimizer.learning_rate, or let asyncrl normalize rewards and observations."
            )
        return is_broken

    def _trace(self, policy: str, group: str | None, fresh: bool) -> Traced:
        """New and replayed trajectories may differ in width, so each has a graph of its own."""
        networks, algorithm = self._kit.networks, self._kit.lineup.algorithms[policy]
        if group is None:
            return networks.trace(partial(algorithm.annotate, networks.of(policy)[0]))
        return networks.trace(partial(self._graph, policy, group))

    def _graph(self, policy: str, group: str, batch: Any, rate: Tensor) -> dict[str, Tensor]:
        online, targets = self._kit.networks.of(policy)
        algorithm = self._kit.lineup.algorithms[policy]
        loss = algorithm.loss(group, online, targets, batch)
        weights = online[group].trainable_variables
        penalties = [x.regularizer(x) for x in weights if x.regularizer is not None]
        variables = variables_of(online[group])
        parts = tf.gradients([loss.value, *penalties], variables, unconnected_gradients="zero")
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
