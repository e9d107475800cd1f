"""Q-learning on sequences, from a stored state and after a burn-in (Kapturowski et al. 2019)."""

from typing import Any

from asyncrl.algorithms.base import Loss, q_statistics
from asyncrl.algorithms.dqn import DQN, huber
from asyncrl.backend.framework import Tensor, tf
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.trajectory import Named
from asyncrl.rl.weighting import sequence_priorities, step_weights, weighted_mean


class RecurrentDQN(DQN):
    remembers = True

    @property
    def n_step(self) -> None:
        return None

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        own, slow = self.unroll(online, batch), self.unroll(targets, batch)
        at_cuts = self.after_cuts(online, batch, own), self.after_cuts(targets, batch, slow)
        values, cut_values = self._bootstrap(own, slow), self._bootstrap(*at_cuts)
        next_values = returns.next_values(values, cut_values, batch.truncated)
        outcomes = returns.Outcomes(next_values, batch.rewards, batch.terminated, batch.truncated)

        learned = slice(self.settings.burn_in, None)
        q, weights = self.value_of(own["q"], batch.actions)[learned], step_weights(batch)[learned]
        errors = returns.n_step_targets(outcomes, self.algo.gamma, self.algo.n_step)[learned] - q
        loss = weighted_mean(huber(errors), weights)
        statistics = q_statistics(loss, q, errors, weights)
        return Loss(loss, statistics, sequence_priorities(errors, batch.valid[learned]))

    def _bootstrap(self, own: Named, slow: Named) -> Tensor:
        judge = own if self.algo.double else slow
        return self.value_of(slow["q"], tf.argmax(judge["q"], axis=-1))
