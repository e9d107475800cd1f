"""What A3C, ACER, IMPALA and PPO share: a stochastic policy beside a critic, in one model."""

from asyncrl.algorithms.base import MAIN, Algorithm, Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.presets.preset import ActorCriticSettings
from asyncrl.networks.blueprint import Blueprint
from asyncrl.networks.heads import policy_head, value_head
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import POLICY_OUTPUTS
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.rl.weighting import explained_variance, weighted_mean


class ActorCritic(Algorithm):
    algo: ActorCriticSettings
    like = "a3c"
    remembers = True

    def build(self) -> Models:
        plan = Blueprint(self.spaces, self.settings)
        if self.settings.network.shared:
            actor = critic = plan.torso("torso")
        else:
            actor, critic = plan.torso("actor"), plan.torso("critic", is_critic=True)
        policy = policy_head(actor, plan)
        return {MAIN: plan.model({**policy, **self.critic_head(critic, policy, plan)})}

    def critic_head(self, features: Tensor, policy: Named, plan: Blueprint) -> Named:
        """At least the state's `value`."""
        return {"value": value_head(features, plan)}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[MAIN], observations, state=state)
        return {name: x for name, x in outputs.items() if name in POLICY_OUTPUTS or name in state}

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        return Behaviour("gaussian" if self.spaces.continuous else "softmax")

    def evaluation_behaviours(self) -> list[Behaviour]:
        if self.spaces.continuous:
            return [Behaviour("greedy"), Behaviour("gaussian")]
        return [Behaviour("softmax"), Behaviour("greedy")]

    def outcomes(self, online: Models, batch: Trajectory, outputs: Named) -> returns.Outcomes:
        """`outputs` are those of `unroll`."""
        cut_values = self.after_cuts(online, batch, outputs)["value"]
        next_values = returns.next_values(outputs["value"], cut_values, batch.truncated)
        return returns.Outcomes(next_values, batch.rewards, batch.terminated, batch.truncated)

    def total(
        self, weights: Tensor, gains: Tensor, values: Tensor, errors: Tensor, entropies: Tensor
    ) -> Loss:
        """The mean loss, from what the policy maximizes and the values' errors at each step."""
        policy_loss = -weighted_mean(gains, weights)
        value_loss = weighted_mean(tf.square(errors), weights)
        entropy = weighted_mean(entropies, weights)
        return Loss(
            policy_loss + self.algo.value_weight * value_loss - self.algo.entropy_weight * entropy,
            {
                "policy_loss": policy_loss,
                "value_loss": value_loss,
                "entropy": entropy,
                "explained_variance": explained_variance(values, errors, weights),
            },
        )
