"""What A3C, ACER, IMPALA and PPO share: a stochastic policy beside a critic, in one model."""

from typing import Any

from asyncrl.algorithms.base import MAIN, Algorithm, Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.presets import ActorCriticSettings
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import distribution_of
from asyncrl.rl.exploration import Behaviour
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.rl.weighting import explained_variance, weighted_mean


class ActorCritic(Algorithm):
    algo: ActorCriticSettings
    like = "a3c"

    def build(self) -> Models:
        spec = self.network_spec()
        if self.settings.network.shared:
            actor = critic = spec.torso("torso")
        else:
            actor, critic = spec.torso("actor"), spec.torso("critic", is_critic=True)
        policy = spec.policy_head(actor)
        return {MAIN: spec.model({**policy, **self.critic_head(critic, policy, spec)})}

    def critic_head(self, features: Tensor, policy: Named, spec: Any) -> Named:
        """The critic's outputs, which must include the state's `value`."""
        return {"value": spec.dense(features, 1, "value", 1.0)[:, 0]}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[MAIN], observations, state=state)
        return {name: outputs[name] for name in (*distribution_of(outputs).keys, *state)}

    def value(self, online: Models, observations: Named, state: Named) -> Tensor:
        return self.apply(online[MAIN], observations, state=state)["value"]

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        return Behaviour("gaussian" if self.spaces.actions.amounts else "softmax")

    def evaluation_behaviours(self) -> list[Behaviour]:
        if self.spaces.actions.continuous:
            return [Behaviour("greedy"), Behaviour("gaussian")]
        as_in_training = [Behaviour("gaussian")] * self.spaces.actions.mixed
        return [Behaviour("softmax"), Behaviour("greedy"), *as_in_training]

    def outcomes(self, online: Models, batch: Trajectory, outputs: Named) -> returns.Outcomes:
        """`outputs` are those of `unroll`."""
        last = self.bootstrap_outputs(online, batch, outputs)["value"]
        return returns.outcomes_of(batch, outputs["value"], last)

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
