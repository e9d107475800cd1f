"""The learning loop: rollouts in, clipped and finite gradients out."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.machine import usable_cores
from asyncrl.envs.policies import qualified, unqualified
from asyncrl.errors import RunError
from asyncrl.learning.batches import BatchSource
from asyncrl.learning.compiled import NORM
from asyncrl.learning.replica import Replica
from asyncrl.learning.scheduling import Accelerated, Done, InTurn, Kind
from asyncrl.networks.local import variables_of
from asyncrl.networks.training import SideEffects, training
from asyncrl.rl.trajectory import Named, Rollout, Trajectory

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
        self,
        replica: Replica,
        sources: dict[str, BatchSource],
        apply: Apply | None = None,
        accelerates: bool = False,
    ) -> None:
        """With `apply`, a gradient is used where it is computed, and never leaves its device.

        A learner that also `accelerates` may make many updates before it gives the first of them.
        """
        self._replica = replica
        self._sources = sources
        self._apply = apply
        self._annotate = cache(self._trace_notes)
        self._schedule = (
            self._accelerated() if accelerates else InTurn(replica.networks, self._graph)
        )
        self._latest: dict[str, Named] = {policy: {} for policy in sources}
        self._excess_skips: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        """The transitions that were `added` and `replayed`, and the gradients `skipped`."""

    @property
    def statistics(self) -> Named:
        """Scalars from the latest updates."""
        return {qualified(k, name): x for k in self._latest for name, x in self._latest[k].items()}

    @property
    def replay_size(self) -> int | None:
        sizes = [source.held for source in self._sources.values() if source.held is not None]
        return sum(sizes) if sizes else None

    def updates(self, rollouts: list[Rollout], progress: float) -> Iterator[Update]:
        """Each update that is due, from the weights as they are when it is asked for."""
        networks, rng, timings = self._replica.networks, self._replica.rng, self._replica.timings
        for rollout in rollouts:
            networks.set_updates(rollout.version)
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
            yield from self._conclude(self._schedule.finish())
            if has_replay:
                self.counts["added"] += int(rollout.trajectory.valid.sum())
                timings.lap("replay")

    def _accelerated(self) -> Accelerated:
        networks, algorithms = self._replica.networks, self._replica.policies.algorithms
        weights = {unqualified(name): layout.size for name, layout in networks.layouts.items()}
        beside = {(name, group) for name, group in weights if group != algorithms[name].value_group}
        return Accelerated(networks, self._graph, weights, beside if usable_cores() > 1 else set())

    def _learn(self, policy: str, batch: Any, fresh: bool, progress: float) -> Iterator[Update]:
        replica, algorithm = self._replica, self._replica.policies.algorithms[policy]
        lasting: Named = {}
        for number in range(algorithm.rounds):
            notes = self._annotate(policy, fresh, replica.revision)(batch) | lasting
            lasting = {name: notes[name] for name in algorithm.lasting_notes}
            for group, data in algorithm.updates(batch, notes, replica.rng, number):
                kind = Kind(policy, group, fresh, replica.revision)
                rate = algorithm.learning_rate(group, progress)
                yield from self._conclude(self._schedule.submit(kind, data, rate, progress))
            # What comes next may depend on the weights, the noise or the priorities.
            if notes or replica.networks.is_noisy or replica.settings.replay.name != "uniform":
                yield from self._conclude(self._schedule.finish())
        algorithm.adapt(self._latest[policy])

    def _conclude(self, made: Iterator[Done]) -> Iterator[Update]:
        for (policy, group, *_), norms, rates, results in made:
            name, gradient = qualified(policy, group), results.pop("gradient", None)
            if math.isfinite(norms[-1]):
                if "priorities" in results:
                    self._sources[policy].set_priorities(results.pop("priorities"))
                if group == self._replica.policies.algorithms[policy].value_group:
                    results["learning_rate"] = np.array(rates[-1])
                else:
                    results[f"{group}_{NORM}"] = results.pop(NORM)
                self._latest[policy] |= results
            self._replica.timings.lap("gradient")
            for norm, rate in zip(norms, rates, strict=True):
                if not self._must_skip(name, norm):
                    yield Update(name, gradient, rate)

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

    def _trace_notes(self, policy: str, fresh: bool, revision: int) -> Callable[..., Named]:
        networks, algorithm = self._replica.networks, self._replica.policies.algorithms[policy]
        return networks.trace(partial(algorithm.annotate, networks.of(policy)[0]))

    def _graph(self, kind: Kind, batch: Any, rate: Tensor) -> dict[str, Tensor]:
        policy, group = kind.policy, kind.group
        online, targets = self._replica.networks.of(policy)
        algorithm = self._replica.policies.algorithms[policy]

        def terms() -> tuple[list[Tensor], tuple[Loss, SideEffects]]:
            with training(online[group], self._replica.networks.updates) as effects:
                loss = algorithm.loss(group, online, targets, batch)
            weights = online[group].trainable_variables
            penalties = [x.regularizer(x) for x in weights if x.regularizer is not None]
            return [loss.value, *penalties, *effects.losses], (loss, effects)

        differentiate = self._replica.networks.differentiate
        parts, (loss, effects) = differentiate(terms, variables_of(online[group]))
        gradient = tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)
        norm = tf.sqrt(2 * tf.nn.l2_loss(gradient))
        limit = algorithm.settings.optimizer.max_grad_norm
        if limit is not None:
            gradient *= limit / tf.maximum(norm, limit)
        if effects.changes:
            with tf.control_dependencies(effects.commit(tf.math.is_finite(norm))):
                norm = tf.identity(norm)
        results = {NORM: norm, **loss.statistics}
        if effects.losses:
            owner = "" if group == algorithm.value_group else f"{group}_"
            results[f"{owner}network_loss"] = tf.add_n(effects.losses)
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

        return results | {NORM: tf.cond(tf.math.is_finite(norm), applied, lambda: norm)}
