"""The parts of a custom algorithm. docs/extending.md says which members are public."""

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import Loss
from asyncrl.algorithms.dqn import DQN
from asyncrl.rl.distributions import entropy, importance_ratios, log_probability
from asyncrl.rl.returns import generalized_advantages, n_step_targets, retrace, vtrace
from asyncrl.rl.weighting import standardized, step_weights

__all__ = [
    "DQN",
    "ActorCritic",
    "Loss",
    "entropy",
    "generalized_advantages",
    "importance_ratios",
    "log_probability",
    "n_step_targets",
    "retrace",
    "standardized",
    "step_weights",
    "vtrace",
]
