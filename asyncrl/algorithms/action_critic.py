"""What DDPG, TD3 and SAC share: an actor, and critics that judge its continuous action."""

from asyncrl.algorithms.base import Algorithm, Loss, q_statistics
from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.config.presets.td3 import CriticSettings
from asyncrl.networks.blueprint import Blueprint
from asyncrl.networks.layers import dense
from asyncrl.networks.local import Models
from asyncrl.rl.trajectory import Named, Transitions

ACTOR, CRITIC = "actor", "critic"


class ActionCritic(Algorithm):
    algo: CriticSettings
    policy_group, value_group = ACTOR, CRITIC
    learns_on_policy = False

    @property
    def n_step(self) -> int:
        return self.algo.n_step

    def first_learning_rate(self, group: str) -> float:
        own = self.algo.actor_learning_rate if group == ACTOR else self.algo.critic_learning_rate
        return super().first_learning_rate(group) if own is None else own

    def build_critics(self) -> keras.Model:
        plan, action = Blueprint(self.spaces, self.settings), keras.Input([self.spaces.action_size])
        values = []
        for name in (f"critic{number}" for number in range(self.algo.critics)):
            features = plan.torso(name, is_critic=True, action=action)
            values.append(dense(1, f"{name}_q", 1.0)(features))
        return plan.model({"q": keras.ops.concatenate(values, axis=-1)}, action)

    def q(self, models: Models, observations: Named, actions: Tensor) -> Tensor:
        """[N, critics]."""
        return self.apply(models[CRITIC], observations, actions)["q"]

    def critic_loss(self, online: Models, batch: Transitions, next_values: Tensor) -> Loss:
        # The environment got the action within its bounds, whatever noise was added to it.
        q = self.q(online, batch.observations, tf.clip_by_value(batch.actions, -1.0, 1.0))
        errors = tf.stop_gradient(batch.returns + batch.discounts * next_values)[:, None] - q
        loss = tf.reduce_mean(batch.weights[:, None] * tf.square(errors))
        statistics = q_statistics(loss, q, errors, batch.weights[:, None] * tf.ones_like(q))
        return Loss(loss, statistics, tf.reduce_mean(tf.abs(errors), axis=-1))
