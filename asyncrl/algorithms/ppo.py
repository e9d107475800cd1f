"""Proximal policy optimization (Schulman et al. 2017), with rollouts that may lag.

The ratio is clipped around the learner's policy as it was when the rollout came, and an importance
weight leads from the actor's policy to that one (Hilton et al. 2022). Without lag it is plain PPO.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import MAIN, Loss
from asyncrl.backend.framework import tf
from asyncrl.config.presets.ppo import PPOSettings
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, importance_ratios, log_probability
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.rl.weighting import standardized, step_weights, weighted_mean

_RATE_STEP = 1.2
_LEAST_RATE_FACTOR = 0.01


class PPO(ActorCritic):
    algo: PPOSettings
    records_policy = True
    _rate_factor = 1.0
    _divergence = 0.0
    """Of the latest minibatch, from the policy as it was before the batch."""

    @property
    def batch_columns(self) -> int | None:
        size = self.algo.batch_size
        return None if size is None else math.ceil(size / self.algo.rollout_length)

    def learning_rate(self, group: str, progress: float) -> float:
        return self._rate_factor * super().learning_rate(group, progress)

    def adapt(self, statistics: Named) -> None:
        self._divergence = float(statistics["kl_divergence"])

    def annotate(self, online: Models, batch: Trajectory) -> Named:
        outputs = self.unroll(online, batch)
        values = outputs["value"]
        advantages = returns.generalized_advantages(
            values, self.outcomes(online, batch, outputs), self.algo.gamma, self.algo.gae_lambda
        )
        value_targets = values + advantages
        if self.algo.normalize_advantages:
            advantages = standardized(advantages, step_weights(batch))
        lag = importance_ratios(outputs, batch.policy, batch.actions)
        return {
            "advantages": tf.minimum(lag, self.algo.lag_clip) * advantages,
            "value_targets": value_targets,
            "weights": step_weights(batch),
            "log_probabilities": log_probability(outputs, batch.actions),
        }

    def updates(
        self, batch: Trajectory, notes: Named, rng: np.random.Generator
    ) -> Iterator[tuple[str, Any]]:
        for _ in range(self.algo.epochs):
            for rows, state, restarts in _minibatches(batch, self.algo.minibatches, rng):
                observations = {name: x[rows] for name, x in batch.observations.items()}
                noted = {name: x[rows] for name, x in notes.items()}
                yield MAIN, (observations, batch.actions[rows], noted, state, restarts)
        if self.algo.target_kl is not None:
            is_too_far = self._divergence > self.algo.target_kl
            factor = self._rate_factor * (1 / _RATE_STEP if is_too_far else _RATE_STEP)
            self._rate_factor = min(max(factor, _LEAST_RATE_FACTOR), 1.0)

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        observations, actions, notes, state, restarts = batch
        outputs = self.apply(online[MAIN], observations, state=state, restarts=restarts)
        log_ratios = log_probability(outputs, actions) - notes["log_probabilities"]
        ratios = tf.exp(tf.minimum(log_ratios, 20.0))
        clipped = tf.clip_by_value(ratios, 1 - self.algo.clip, 1 + self.algo.clip)
        gains = tf.minimum(ratios * notes["advantages"], clipped * notes["advantages"])  # Eq. 7.
        errors = notes["value_targets"] - outputs["value"]
        loss = self.total(notes["weights"], gains, outputs["value"], errors, entropy(outputs))
        share = weighted_mean(tf.cast(tf.not_equal(ratios, clipped), tf.float32), notes["weights"])
        divergence = weighted_mean(ratios - 1 - log_ratios, notes["weights"])
        statistics = {"clipped_share": share, "kl_divergence": divergence}
        return loss._replace(statistics=loss.statistics | statistics)


def _minibatches(
    batch: Trajectory, count: int, rng: np.random.Generator
) -> Iterator[tuple[Any, Named, np.ndarray]]:
    """Of single steps, or with a memory of whole sequences: their indices, and that memory."""
    length = len(batch.valid)
    units = batch.valid.any(axis=0).nonzero()[0] if batch.start_state else np.argwhere(batch.valid)
    for chosen in np.array_split(rng.permutation(units), min(count, len(units))):
        if batch.start_state:
            rows = (np.arange(length).repeat(len(chosen)), np.tile(chosen, length))
            state = {name: x[chosen] for name, x in batch.start_state.items()}
            yield rows, state, batch.restarts.T[chosen]
        else:
            yield tuple(chosen.T), {}, np.zeros(0, bool)
