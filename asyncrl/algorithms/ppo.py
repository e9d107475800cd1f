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
from asyncrl.config.presets import (
    ANY_ACTIONS,
    ATARI,
    LEAN_ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction, Integer, Real, setting
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, importance_ratios, log_probability
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.rl.weighting import standardized, step_weights, weighted_mean

_MOSTLY = 0.8
_RATE_STEP = 1.2
_LEAST_RATE_FACTOR = 0.01
_ALIKE = 0.01
"""Returns are alike if their deviation is below this share of their mean."""


class PPOSettings(ActorCriticSettings):
    gae_lambda: Fraction = 0.95
    """The λ of generalized advantage estimation."""
    normalize_advantages: bool = True
    """Standardize the advantages within each batch."""
    clip: Real = setting(0.2, gt=0)
    """The ε of PPO's objective, which clips the probability ratio to [1 − ε, 1 + ε]."""
    batch_size: Integer | None = setting(None, ge=1)
    """The number of steps in a batch, from any workers. With null, each rollout is a batch."""
    target_kl: Real | None = setting(None, gt=0)
    """Lower the learning rate when a batch exceeds this KL divergence, or holds only noise."""
    epochs: Integer = setting(4, ge=1, le=1000)
    """The number of passes over each batch."""
    advantage_estimates: Integer = setting(1, ge=1, le=1000)
    """The number of times that a batch's advantages are estimated, at most once for each pass."""
    minibatches: Integer = setting(4, ge=1, le=10_000)
    """The number of updates in each pass."""
    lag_clip: Real = setting(2.0, ge=1)
    """The largest importance weight that corrects for an actor whose policy was out of date."""


class PPO(ActorCritic):
    algo: PPOSettings
    records_policy = True
    lasting_notes = ("log_probabilities", "lag_weights")
    _rate_factor = 1.0
    _is_noise = False

    @property
    def batch_columns(self) -> int | None:
        size = self.algo.batch_size
        return None if size is None else math.ceil(size / self.algo.rollout_length)

    @property
    def rounds(self) -> int:
        return min(self.algo.advantage_estimates, self.algo.epochs)

    def learning_rate(self, group: str, progress: float) -> float:
        factor = _LEAST_RATE_FACTOR if self._is_noise else self._rate_factor
        return factor * super().learning_rate(group, progress)

    def adapt(self, statistics: Named) -> None:
        """The last minibatch shows how far the whole batch has moved the policy."""
        if self.algo.target_kl is not None:
            is_too_far = statistics.get("kl_divergence", 0) > self.algo.target_kl
            factor = self._rate_factor * (1 / _RATE_STEP if is_too_far else _RATE_STEP)
            self._rate_factor = min(max(factor, _LEAST_RATE_FACTOR), 1.0)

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
            "advantages": advantages,
            "lag_weights": tf.minimum(lag, self.algo.lag_clip),
            "value_targets": value_targets,
            "weights": step_weights(batch),
            "log_probabilities": log_probability(outputs, batch.actions),
        }

    def updates(
        self, batch: Trajectory, notes: Named, rng: np.random.Generator, round_number: int
    ) -> Iterator[tuple[str, Any]]:
        self._is_noise = self.algo.target_kl is not None and _shows_nothing(batch, notes)
        steps = [_flat(x) for x in (batch.observations, {"": batch.actions}, notes)]
        epochs_by_round = np.array_split(range(self.algo.epochs), self.rounds)
        for _ in epochs_by_round[round_number]:
            for rows, state, restarts in _minibatches(batch, self.algo.minibatches, rng):
                seen, actions, noted = ({k: x.take(rows, 0) for k, x in s.items()} for s in steps)
                yield MAIN, (seen, actions[""], noted, state, restarts)

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        observations, actions, notes, state, restarts = batch
        outputs = self.apply(online[MAIN], observations, state=state, restarts=restarts)
        log_ratios = log_probability(outputs, actions) - notes["log_probabilities"]
        ratios = tf.exp(tf.minimum(log_ratios, 20.0))
        clipped = tf.clip_by_value(ratios, 1 - self.algo.clip, 1 + self.algo.clip)
        advantages = notes["lag_weights"] * notes["advantages"]
        gains = tf.minimum(ratios * advantages, clipped * advantages)  # Eq. 7.
        errors = notes["value_targets"] - outputs["value"]
        loss = self.total(notes["weights"], gains, outputs["value"], errors, entropy(outputs))
        share = weighted_mean(tf.cast(tf.not_equal(ratios, clipped), tf.float32), notes["weights"])
        divergence = weighted_mean(ratios - 1 - log_ratios, notes["weights"])
        statistics = {"clipped_share": share, "kl_divergence": divergence}
        return loss._replace(statistics=loss.statistics | statistics)


def _shows_nothing(batch: Trajectory, notes: Named) -> bool:
    """Whether no step was better than another, as happens once a task is mastered.

    The advantages are then the critic's noise, which would send the policy on a random walk.
    """
    rewards, targets = batch.rewards[batch.valid], notes["value_targets"][batch.valid]
    return bool(
        rewards.size and not np.ptp(rewards) and targets.std() < _ALIKE * abs(targets.mean())
    )


def _flat(steps: Named) -> Named:
    return {name: x.reshape(-1, *x.shape[2:]) for name, x in steps.items()}


def _minibatches(
    batch: Trajectory, count: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Named, np.ndarray]]:
    """Of single steps, or with a memory of whole sequences: their indices, and that memory."""
    length, width = batch.valid.shape
    counts = batch.valid.any(axis=0) if batch.start_state else batch.valid.ravel()
    # A few steps of weight 0 cost little, and keep the shapes that XLA has compiled for.
    units = np.flatnonzero(counts | (counts.mean() > _MOSTLY and not batch.start_state))
    for chosen in np.array_split(rng.permutation(units), min(count, len(units))):
        if batch.start_state:
            state = {name: x[chosen] for name, x in batch.start_state.items()}
            rows = np.arange(length)[:, None] * width + chosen
            yield rows.ravel(), state, batch.restarts.T[chosen]
        else:
            yield chosen, {}, np.zeros(0, bool)


PRESET = Preset(
    algorithm=PPO,
    settings=PPOSettings,
    actions=ANY_ACTIONS,
    replays=("none",),
    topologies=("central", "workers"),
    layers={
        "vector": {
            "envs": 32,
            "steps": 1_000_000,
            "algo": {
                "rollout_length": 64,
                "batch_size": 2048,
                "epochs": 10,
                "minibatches": 8,
                "entropy_weight": 0.003,
                "target_kl": 0.02,
            },
            "optimizer": {"learning_rate": 1e-3, "beta1": 0.9},
        },
        "continuous": {
            "envs": 16,
            "algo": {
                "gamma": 0.995,
                "minibatches": 16,
                "advantage_estimates": 5,
                "entropy_weight": 0.0,
            },
        },
        "pixels": {
            "envs": 16,
            "steps": 10_000_000,
            # Standardized advantages would drown the value's gradient in the torso that they share.
            "algo": {
                "gamma": 0.99,
                "rollout_length": 32,
                "batch_size": 512,
                "epochs": 2,
                "minibatches": 2,
                "advantage_estimates": 1,
                "normalize_advantages": False,
            },
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
        },
        # Tuned for the score after an hour on two cores.
        "atari": {
            **LEAN_ATARI,
            "envs": 32,
            "env": {**LEAN_ATARI["env"], "normalize_rewards": True},
            "algo": {
                **ATARI["algo"],
                "epochs": 3,
                "value_weight": 1.0,
                "rollout_length": 64,
                "batch_size": 1024,
                "minibatches": 4,
                "normalize_advantages": True,
                "gae_lambda": 0.9,
                "clip": 0.1,
            },
            "optimizer": {**LEAN_ATARI["optimizer"], "learning_rate": 5e-4, "beta1": 0.9},
        },
        "noisy": NO_ENTROPY_BONUS,
    },
)
