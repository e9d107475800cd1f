"""A task's share in the running statistics of observations and returns."""

import numpy as np

from asyncrl.algorithms.lineup import Lineup
from asyncrl.distributed.store import ParameterStore
from asyncrl.networks.filters import RETURNS, filtered_parts
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.moments import mean_and_std, sums_of
from asyncrl.rl.trajectory import Trajectory

_EAGER_EXCHANGES = 20
_ROLLOUTS_BETWEEN_EXCHANGES = 10
"""After those, when one more rollout hardly moves the statistics."""
_LEAST_SPREAD = 0.1
"""As a share of the mean return: returns that are all alike must not be blown up."""


class Filters:
    def __init__(self, lineup: Lineup, networks: LocalNetworks) -> None:
        self._settings = lineup.settings
        self._layout = layout = lineup.filters
        self._networks = networks
        self._parts = {k: filtered_parts(self._settings.env, x) for k, x in lineup.policies.items()}
        self._unsent = np.zeros(layout.size)
        self._totals = layout.split(np.zeros(layout.size))
        self._returns: dict[str, np.ndarray] = {}
        self._rollouts = 0

    def observe(self, policy: str, trajectory: Trajectory) -> None:
        if not self._layout.size:
            return
        unsent, valid = self._layout.split(self._unsent), trajectory.valid
        for part, name in self._parts[policy].items():
            unsent[f"{policy}/{name}"] += sums_of(trajectory.observations[part][valid])
        if self._settings.env.normalize_rewards:
            # With the zeros before an episode's first reward, a rare one would be made huge.
            returns = self._discounted(policy, trajectory)
            unsent[f"{policy}/{RETURNS}"] += sums_of(returns[valid & (returns != 0)])

    def exchange_if_due(self, store: ParameterStore) -> None:
        """Once for each rollout."""
        self._rollouts += 1
        if self._rollouts <= _EAGER_EXCHANGES or not self._rollouts % _ROLLOUTS_BETWEEN_EXCHANGES:
            self.exchange(store)

    def exchange(self, store: ParameterStore) -> None:
        """Add what this task has seen to everyone's sums, and use those from now on."""
        if self._layout.size:
            unsent, self._unsent = self._unsent, np.zeros_like(self._unsent)
            self._totals = self._layout.split(store.add_to_filters(unsent))
            self._networks.set_filters(self._totals)

    def reward_factor(self, policy: str) -> float:
        sums = self._totals.get(f"{policy}/{RETURNS}")
        if sums is None or not sums[2]:
            return 1.0
        mean, std = mean_and_std(sums)
        return 1 / max(float(std), _LEAST_SPREAD * abs(float(mean)))

    def _discounted(self, policy: str, trajectory: Trajectory) -> np.ndarray:
        """At each step, the rewards of the episode so far, the older ones discounted."""
        running = self._returns.get(policy, np.zeros(trajectory.rewards.shape[1]))
        goes_on = ~(trajectory.terminated | trajectory.truncated)
        returns = np.empty(trajectory.rewards.shape)
        for t, rewards in enumerate(trajectory.rewards):
            returns[t] = self._settings.algo.gamma * running + rewards * trajectory.valid[t]
            running = returns[t] * goes_on[t]
        self._returns[policy] = running
        return returns
