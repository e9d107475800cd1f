"""Asynchronous n-step Q-learning (Mnih et al. 2016).

With double Q-learning (van Hasselt et al. 2016) and a dueling head (Wang et al. 2016).
"""

from asyncrl.algorithms.base import MAIN, Algorithm, Loss, q_statistics
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.presets.dqn import DQNSettings
from asyncrl.networks.blueprint import Blueprint
from asyncrl.networks.heads import legal_options, options_key, q_head
from asyncrl.networks.local import Models
from asyncrl.rl.distributions import pick
from asyncrl.rl.exploration import Behaviour, final_epsilon, ladder_share
from asyncrl.rl.trajectory import Named, Transitions


class DQN(Algorithm):
    algo: DQNSettings
    like = "dqn"
    learns_on_policy = False

    @property
    def n_step(self) -> int | None:
        return self.algo.n_step

    @property
    def targets(self) -> dict[str, float]:
        return {MAIN: 0.0}

    @property
    def target_sync_steps(self) -> int:
        return self.algo.target_sync_steps

    def build(self) -> Models:
        plan = Blueprint(self.spaces, self.settings)
        q = q_head(plan.torso("torso"), plan, self.algo.dueling)
        return {MAIN: plan.model({"q": legal_options(q, plan)})}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[MAIN], observations, state=state)
        return {options_key(self.spaces): outputs.pop("q"), **outputs}

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        algo, workers = self.algo, self.settings.workers
        end = final_epsilon(algo.epsilon_end, algo.epsilon_spread, worker, workers)
        end *= ladder_share(algo.ladder, worker, workers)
        shape, progress = algo.exploration_schedule, progress / algo.epsilon_decay
        start = end if shape == "constant" else algo.epsilon_start  # The ladder is in the end.
        return Behaviour("greedy", self.scheduled(shape, start, end, progress))

    def evaluation_behaviours(self) -> list[Behaviour]:
        return [Behaviour("greedy", self.algo.evaluation_epsilon)]

    def loss(self, group: str, online: Models, targets: Models, batch: Transitions) -> Loss:
        next_q = self._q(targets, batch.next_observations)
        double = self.algo.double and targets is not online
        judge = self._q(online, batch.next_observations) if double else next_q
        bootstrap = self.value_of(next_q, tf.argmax(judge, axis=-1))

        q = self.value_of(self._q(online, batch.observations), batch.actions)
        errors = tf.stop_gradient(batch.returns + batch.discounts * bootstrap) - q
        loss = tf.reduce_mean(batch.weights * huber(errors))
        return Loss(loss, q_statistics(loss, q, errors, batch.weights), tf.abs(errors))

    def value_of(self, q: Tensor, actions: Tensor) -> Tensor:
        """That of several choices is the mean of theirs, so each can be maximized by itself."""
        values = pick(q, actions)
        return tf.reduce_mean(values, axis=-1) if self.spaces.branched else values

    def _q(self, models: Models, observations: Named) -> Tensor:
        return self.apply(models[MAIN], observations)["q"]


def huber(errors: Tensor) -> Tensor:
    """Half the square up to 1, then linear: the error clipping of Mnih et al. 2015."""
    size = tf.abs(errors)
    inner = tf.minimum(size, 1.0)
    return 0.5 * tf.square(inner) + size - inner
