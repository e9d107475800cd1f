"""IMPALA (Espeholt et al. 2018): an actor-critic whose V-trace corrects for the actors' lag."""

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import Loss
from asyncrl.config.presets import (
    ANY_ACTIONS,
    ATARI,
    NO_ENTROPY_BONUS,
    SHARED_CNN,
    ActorCriticSettings,
    Preset,
)
from asyncrl.config.settings import Fraction, Real, setting
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, importance_ratios, log_probability
from asyncrl.rl.trajectory import Trajectory
from asyncrl.rl.weighting import sequence_priorities, step_weights


class IMPALASettings(ActorCriticSettings):
    vtrace_lambda: Fraction = 0.95
    """The λ of V-trace."""
    rho_clip: Real = setting(1.0, gt=0)
    """The largest importance weight ρ on a temporal difference in V-trace."""
    trace_clip: Real = setting(1.0, gt=0)
    """The largest importance weight c in V-trace's traces."""


class IMPALA(ActorCritic):
    algo: IMPALASettings
    records_policy = True

    def loss(self, group: str, online: Models, targets: Models, batch: Trajectory) -> Loss:
        algo = self.algo
        outputs = self.unroll(online, batch)
        values = outputs["value"]
        trace = returns.vtrace(
            values,
            self.outcomes(online, batch, outputs),
            importance_ratios(outputs, batch.policy, batch.actions),
            algo.gamma,
            algo.vtrace_lambda,
            algo.rho_clip,
            algo.trace_clip,
        )
        gains = log_probability(outputs, batch.actions) * trace.advantages
        errors = trace.targets - values
        loss = self.total(step_weights(batch), gains, values, errors, entropy(outputs))
        return loss._replace(priorities=sequence_priorities(errors, batch.valid))


PRESET = Preset(
    algorithm=IMPALA,
    settings=IMPALASettings,
    actions=ANY_ACTIONS,
    replays=("none", "uniform", "prioritized"),
    topologies=("central", "workers"),
    layers={
        "vector": {
            "topology": "workers",  # A small gradient costs less to send than its rollout.
            "envs": 32,
            "steps": 1_000_000,
            "best_episodes": 20,
            "algo": {"entropy_weight": 0.001},
            "replay": {"capacity": 10_000, "batch_size": 256, "ratio": 1.0},
        },
        "continuous": {
            "steps": 2_000_000,
            "algo": {"entropy_weight": 0.0},
            "network": {"activation": "relu"},
            "optimizer": {"learning_rate": 2e-3},
        },
        "pixels": {
            "envs": 16,
            "steps": 10_000_000,
            "algo": {"rollout_length": 20},
            "network": SHARED_CNN,
            "optimizer": {"learning_rate": 6e-4, "final_fraction": 0.3},
            "replay": {"capacity": 20_000, "batch_size": 160, "ratio": 1.0},
        },
        "atari": ATARI,
        "noisy": NO_ENTROPY_BONUS,
    },
)
