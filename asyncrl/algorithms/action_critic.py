"""What DDPG, TD3 and SAC share: an actor, and critics that judge its continuous action."""

from functools import partial

from asyncrl.algorithms.base import Algorithm, Loss, q_statistics
from asyncrl.backend.framework import Model, Tensor, keras, tf
from asyncrl.config.presets import HINDSIGHT, Layer, Preset, TransitionSettings
from asyncrl.config.settings import Integer, Real, setting
from asyncrl.networks.local import Models
from asyncrl.rl.distributions import distribution_of
from asyncrl.rl.trajectory import Named, Transitions

ACTOR, CRITIC = "actor", "critic"


CRITIC_DEFAULTS: dict[str, Layer] = {
    "continuous": {
        "envs": 8,
        "steps": 300_000,
        "best_episodes": 10,
        "algo": {"rollout_length": 8, "n_step": 1},
        "network": {"activation": "relu", "hidden": [256, 256]},
        "optimizer": {"beta1": 0.9, "epsilon": 1e-8, "final_fraction": 0.3, "max_grad_norm": None},
        "replay": {"capacity": 1_000_000, "warmup": 5000, "prefill": "random", "ratio": 128.0},
    },
    "pixels": {
        "algo": {"n_step": 3},
        "network": {"name": "small-cnn", "hidden": None},
        "optimizer": {"learning_rate": 1e-4},
        "replay": {"capacity": 100_000, "batch_size": 64, "ratio": 16.0},
    },
    "hindsight": HINDSIGHT,
}
critic_preset = partial(
    Preset,
    actions=("continuous",),
    replays=("uniform", "prioritized"),
    topologies=("central", "workers"),
    why_no_memory="it learns from single transitions. For a short memory, set env.frame_stack",
)
"""A preset with what all these algorithms can do."""


class CriticSettings(TransitionSettings):
    critics: Integer = setting(2, ge=1, le=16)
    """The number of critics. The target uses the smallest of their values."""
    target_rate: Real = setting(0.005, gt=0, le=1)
    """The fraction τ by which the target networks move towards the weights in each update."""
    actor_learning_rate: Real | None = setting(None, ge=0, le=10)
    """The actor's learning rate, in place of optimizer.learning_rate."""
    critic_learning_rate: Real | None = setting(None, ge=0, le=10)
    """The critics' learning rate, in place of optimizer.learning_rate."""


class ActionCritic(Algorithm):
    algo: CriticSettings
    policy_group, value_group = ACTOR, CRITIC

    def first_learning_rate(self, group: str) -> float:
        own = self.algo.actor_learning_rate if group == ACTOR else self.algo.critic_learning_rate
        return super().first_learning_rate(group) if own is None else own

    def build_critics(self) -> Model:
        spec, action = self.network_spec(), keras.Input([self.spaces.actions.size])
        values = [
            spec.dense(spec.torso(name, is_critic=True, action=action), 1, f"{name}_q", 1.0, False)
            for name in (f"critic{number}" for number in range(self.algo.critics))
        ]
        return spec.model({"q": keras.ops.concatenate(values, axis=-1)}, action)

    def q(self, models: Models, observations: Named, actions: Tensor) -> Tensor:
        """[N, critics]."""
        return self.apply(models[CRITIC], observations, actions)["q"]

    def value(self, online: Models, observations: Named, state: Named) -> Tensor:
        actions = distribution_of(self.policy(online, observations, state)).mode(tf)
        return tf.reduce_min(self.q(online, observations, actions), axis=-1)

    def critic_loss(self, online: Models, batch: Transitions, next_values: Tensor) -> Loss:
        # The environment got the action within its bounds, whatever noise was added to it.
        q = self.q(online, batch.observations, tf.clip_by_value(batch.actions, -1.0, 1.0))
        errors = tf.stop_gradient(batch.returns + batch.discounts * next_values)[:, None] - q
        loss = tf.reduce_mean(batch.weights[:, None] * tf.square(errors))
        statistics = q_statistics(loss, q, errors, batch.weights[:, None] * tf.ones_like(q))
        return Loss(loss, statistics, tf.reduce_mean(tf.abs(errors), axis=-1))
