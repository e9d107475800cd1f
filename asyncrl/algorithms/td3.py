"""Twin delayed deep deterministic policy gradient (Fujimoto et al. 2018).

With one critic, no delay and no smoothing it is DDPG (Lillicrap et al. 2016).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from asyncrl.algorithms.action_critic import ACTOR, CRITIC, ActionCritic
from asyncrl.algorithms.base import Loss
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.presets.td3 import TD3Settings
from asyncrl.imports import is_path
from asyncrl.networks.blueprint import Blueprint
from asyncrl.networks.layers import dense
from asyncrl.networks.local import Models
from asyncrl.rl.exploration import Behaviour, ladder_share
from asyncrl.rl.noise import Noise, OrnsteinUhlenbeck, OwnNoise
from asyncrl.rl.trajectory import Named, Transitions


class TD3(ActionCritic):
    algo: TD3Settings
    _batches = 0

    @property
    def targets(self) -> dict[str, float]:
        # The paper moves both when it updates the actor. This is the same pace.
        rate = self.algo.target_rate
        return {ACTOR: rate, CRITIC: 1 - (1 - rate) ** (1 / self.algo.policy_delay)}

    def build(self) -> Models:
        plan = Blueprint(self.spaces, self.settings)
        features = plan.torso("actor")
        head = dense(self.spaces.action_size, "mean", 0.01, "tanh", self.settings.network.noisy)
        return {ACTOR: plan.model({"mean": head(features)}), CRITIC: self.build_critics()}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        return self.apply(online[ACTOR], observations)

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        algo = self.algo
        noise = self.scheduled(
            algo.exploration_schedule, algo.noise_start, algo.noise_end, progress
        )
        noise *= ladder_share(algo.ladder, worker, self.settings.workers)
        return Behaviour("gaussian", noise=noise)

    def noise(self, size: int, rng: np.random.Generator) -> Noise | None:
        algo, shape = self.algo, (size, self.spaces.action_size)
        if is_path(algo.noise):
            return OwnNoise(algo.noise, algo.noise_kwargs, shape, rng)
        if algo.noise == "ornstein-uhlenbeck":
            return OrnsteinUhlenbeck(shape, rng, algo.noise_pull)
        return super().noise(size, rng)

    def evaluation_behaviours(self) -> list[Behaviour]:
        return [Behaviour("greedy"), Behaviour("gaussian", noise=self.algo.noise_end)]

    def updates(
        self, batch: Transitions, notes: Named, rng: np.random.Generator
    ) -> Iterator[tuple[str, Any]]:
        yield CRITIC, batch
        self._batches += 1
        if self._batches % self.algo.policy_delay == 0:
            yield ACTOR, batch.observations

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        if group == CRITIC:
            return self.critic_loss(online, batch, self._values(targets, batch.next_observations))
        actions = self.apply(online[ACTOR], batch)["mean"]
        loss = -tf.reduce_mean(self.q(online, batch, actions)[:, 0])
        return Loss(loss, {"policy_loss": loss})

    def _values(self, targets: Models, observations: Named) -> Tensor:
        """Eq. 10 and 14: the least of the critics' values of a smoothed action."""
        actions, limit = self.apply(targets[ACTOR], observations)["mean"], self.algo.smoothing_clip
        if self.algo.smoothing:
            noise = self.algo.smoothing * tf.random.normal(tf.shape(actions))
            actions = tf.clip_by_value(actions + tf.clip_by_value(noise, -limit, limit), -1.0, 1.0)
        return tf.reduce_min(self.q(targets, observations, actions), axis=-1)
