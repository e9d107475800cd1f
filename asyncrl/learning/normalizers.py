"""A task's share in the running statistics of observations and returns, and in those of layers."""

import math
import time
from typing import Protocol

import numpy as np

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.networks.layout import RETURNS, normalized_parts
from asyncrl.networks.local import LocalNetworks
from asyncrl.replay.hindsight import with_goals
from asyncrl.rl.moments import merged, moments_of
from asyncrl.rl.trajectory import REWARDS, Rollout, Trajectory

_EAGER_EXCHANGES = 20
_ROLLOUTS_BETWEEN_EXCHANGES = 10
"""This holds after the eager exchanges, when one rollout hardly moves the statistics."""
_OLDEST_STATISTICS = 0.25
"""In seconds. The statistics of layers follow the weights, so they never settle."""
_MOST_DRIFT = 0.1
"""A larger relative change of the reward factor causes an early exchange."""
_LEAST_SPREAD = 0.1
"""As a share of the mean return: returns that are all alike must not be blown up."""


class MomentStore(Protocol):
    def merge_moments(self, moments: np.ndarray) -> np.ndarray: ...

    def blend_statistics(self, statistics: np.ndarray, share: float) -> np.ndarray: ...

    def statistics(self) -> np.ndarray: ...


class Normalizers:
    def __init__(self, policies: PolicySet, networks: LocalNetworks, learns: bool = True) -> None:
        self._settings = policies.settings
        self._layout = layout = policies.normalizers
        self._networks = networks
        self._parts = {k: normalized_parts(self._settings, x) for k, x in policies.spaces.items()}
        self._unsent = layout.split(np.zeros(layout.size))
        self._shared = layout.split(np.zeros(layout.size))
        self._returns: dict[str, np.ndarray | float] = {}
        self._rollouts, self._exchanged_at = 0, 0.0
        self._share = learns / (1 if self._settings.central else self._settings.workers)
        """The part that this task has in the layers' statistics."""

    def observe(self, policy: str, trajectory: Trajectory) -> float:
        """Count a new trajectory. Returns what the reward factor is once that has been shared."""
        valid = trajectory.valid
        for part, name in self._parts[policy].items():
            self._count(f"{policy}/{name}", seen := trajectory.observations[part][valid])
            if part in trajectory.hindsight:  # The real goal may always be the same.
                seen = with_goals(seen, trajectory.hindsight[part][valid][:, 0])
                self._count(f"{policy}/{name}", seen)
        if not self._settings.env.normalize_rewards:
            return 1.0
        # With the zeros before an episode's first reward, a rare one would be made huge.
        returns, name = self._discounted(policy, trajectory), f"{policy}/{RETURNS}"
        self._count(name, returns[valid & (returns != 0)])
        if trajectory.hindsight and not returns.any():
            rewards = trajectory.hindsight[REWARDS]
            self._count(name, rewards[rewards != 0])
        return reward_factor_of(merged(self._shared[name], self._unsent[name]))

    def exchange_if_due(self, store: MomentStore, rollouts: list[Rollout]) -> None:
        """Call it before these are learned from, so that no reward comes in its own units."""
        self._rollouts += 1
        is_due = (
            self._rollouts <= _EAGER_EXCHANGES or not self._rollouts % _ROLLOUTS_BETWEEN_EXCHANGES
        )
        if self._networks.statistics.layout.size and not self._settings.repeatable:
            is_due |= time.monotonic() - self._exchanged_at > _OLDEST_STATISTICS
        if is_due or not all(
            math.isclose(x.reward_factor, self.reward_factor(x.policy), rel_tol=_MOST_DRIFT)
            for x in rollouts
        ):
            self.exchange(store)

    def exchange(self, store: MomentStore, is_joining: bool = False) -> None:
        """Merge what this task has seen into everyone's moments, and use those from now on."""
        layout, networks = self._layout, self._networks
        if networks.statistics.layout.size:
            if is_joining or not self._share:
                shared = store.statistics()
            else:
                shared = store.blend_statistics(networks.read_statistics(), self._share)
            networks.load_untrained(networks.statistics, shared)
            self._exchanged_at = time.monotonic()
        if layout.size:
            unsent, self._unsent = self._unsent, layout.split(np.zeros(layout.size))
            self._shared = layout.split(store.merge_moments(layout.join(unsent)))
            networks.set_normalizers(self._shared)

    def reward_factor(self, policy: str) -> float:
        moments = self._shared.get(f"{policy}/{RETURNS}")
        return 1.0 if moments is None else reward_factor_of(moments)

    def _count(self, name: str, values: np.ndarray) -> None:
        self._unsent[name] = merged(self._unsent[name], moments_of(values))

    def _discounted(self, policy: str, trajectory: Trajectory) -> np.ndarray:
        """At each step, the rewards of the episode so far, the older ones discounted."""
        returns = np.multiply(trajectory.rewards, trajectory.valid, dtype=np.float64)
        ended = trajectory.terminated | trajectory.truncated
        kept = self._settings.algo.gamma * (trajectory.valid & ~ended)
        carried = self._returns.get(policy, 0.0)
        for row, share in zip(returns, kept, strict=True):
            row += carried
            carried = row * share
        self._returns[policy] = carried
        return returns


def reward_factor_of(moments: np.ndarray) -> float:
    """While every reward has been 0, any factor will do."""
    _, mean, variance = moments.tolist()
    return 1 / (max(math.sqrt(variance), _LEAST_SPREAD * abs(mean)) or 1)
