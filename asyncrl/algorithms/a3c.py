"""Asynchronous advantage actor-critic (Mnih et al. 2016), with GAE (Schulman et al. 2016)."""

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import tf
from asyncrl.config.presets import (
    ANY_ACTIONS,
    LEAN_ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, log_probability
from asyncrl.rl.trajectory import Trajectory
from asyncrl.rl.weighting import standardized, step_weights


class A3CSettings(ActorCriticSettings):
    gae_lambda: Fraction = 0.95
    """The λ of generalized advantage estimation."""
    normalize_advantages: bool = False
    """Standardize the advantages within each batch."""


class A3C(ActorCritic):
    algo: A3CSettings

    def loss(self, group: str, online: Models, targets: Models, batch: Trajectory) -> Loss:
        outputs, weights = self.unroll(online, batch), step_weights(batch)
        values = outputs["value"]
        advantages = returns.generalized_advantages(
            values, self.outcomes(online, batch, outputs), self.algo.gamma, self.algo.gae_lambda
        )
        errors = tf.stop_gradient(values) + advantages - values
        if self.algo.normalize_advantages:
            advantages = standardized(advantages, weights)
        gains = log_probability(outputs, batch.actions) * advantages
        return self.total(weights, gains, values, errors, entropy(outputs))


PRESET = Preset(
    algorithm=A3C,
    settings=A3CSettings,
    actions=ANY_ACTIONS,
    replays=("none",),
    topologies=("workers",),
    why_one_topology="unlike impala and ppo, it cannot correct for rollouts that have waited",
    layers={
        "vector": {
            "envs": 64,
            "steps": 1_000_000,
            "best_episodes": 20,
            "algo": {"entropy_weight": 0.001},
            "optimizer": {"staleness_tolerance": 4.0},
        },
        "continuous": {
            "envs": 32,
            "steps": 2_000_000,
            # An entropy bonus would keep the policy wide wherever the advantages are small.
            "algo": {"normalize_advantages": True, "entropy_weight": 0.0},
            "network": {"activation": "relu"},
            "optimizer": {"learning_rate": 2e-3},
        },
        "pixels": {
            "envs": 32,
            "steps": 10_000_000,
            "algo": {"rollout_length": 20, "normalize_advantages": False},
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
        },
        "atari": LEAN_ATARI,
        "noisy": NO_ENTROPY_BONUS,
    },
)
