"""IMPALA (Espeholt et al. 2018): an actor-critic whose V-trace corrects for the actors' lag."""

from asyncrl.algorithms.actor_critic import ActorCritic
from asyncrl.algorithms.base import Loss
from asyncrl.config.presets.impala import IMPALASettings
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import entropy, importance_ratios, log_probability
from asyncrl.rl.trajectory import Trajectory
from asyncrl.rl.weighting import sequence_priorities, step_weights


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
