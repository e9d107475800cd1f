"""The experience that acting hands to learning. Fields are arrays, or tensors inside a loss."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

Array = Any
Named = dict[str, Array]
REWARDS, TERMINATED = "rewards", "terminated"


class Trajectory(NamedTuple):
    """T steps of B environments, time-major."""

    observations: Named
    actions: Array
    rewards: Array
    terminated: Array
    truncated: Array
    valid: Array
    """False for a row that is no transition. Within a trajectory, it only follows an ending."""
    bootstrap_observations: Named
    """[K, ...]: the observation after each of the K `bootstrap_rows`, in row-major order."""
    start_state: Named
    """[B, ...]: the policy's recurrent state before the first step."""
    restarts: Array
    """True where that state was blank before the step."""
    policy: Named
    """The outputs of the policy that acted, if the algorithm asks for them."""
    weights: Array
    """[B]: importance weights that undo a replay's bias."""
    hindsight: Named = {}  # noqa: RUF012
    """[T, B, K, ...]: other goals by the names of their parts, with `REWARDS` and `TERMINATED`."""

    def scaled(self, factor: float) -> "Trajectory":
        return self._replace(rewards=self.rewards * factor)


class Rollout(NamedTuple):
    """A policy's new trajectory, and what its learner needs to know of where it came from."""

    trajectory: Trajectory
    policy: str
    worker: int
    serial: int
    """One more than the previous rollout's serial, if the environments continued from there."""
    version: int
    """The number of updates behind the weights that acted."""
    noise: int
    """The seed of the noisy layers that acted."""
    reward_factor: float = 1.0
    """The factor that normalizes the rewards, from the worker's latest statistics."""
    priorities: Array | None = None
    """[T * B]: the initial priorities, if the actor has computed them."""


class Transitions(NamedTuple):
    """N independent n-step transitions."""

    observations: Named
    actions: Array
    returns: Array
    """The discounted sum of up to n rewards."""
    discounts: Array
    """The factor on the value of `next_observations`; 0 where the episode terminated."""
    next_observations: Named
    weights: Array
    """Importance weights that undo a replay's bias; 0 for a row that is no transition."""

    def scaled(self, factor: float) -> "Transitions":
        return self._replace(returns=self.returns * factor)

    def split(self, count: int) -> Iterator["Transitions"]:
        """Split into batches of equal size."""
        size = len(self.weights) // count
        for rows in (slice(i * size, (i + 1) * size) for i in range(count)):
            yield Transitions._make(
                {k: x[rows] for k, x in field.items()} if isinstance(field, dict) else field[rows]
                for field in self
            )


def side_by_side(trajectories: list[Trajectory]) -> Trajectory:
    """One trajectory with the columns of all these. It shares no memory with them."""
    steps = _map(trajectories, np.concatenate)
    # Each one's observations are in row-major order, and a stable sort by row keeps that.
    rows = np.concatenate([bootstrap_rows(x.truncated).nonzero()[0] for x in trajectories])
    order = rows.argsort(kind="stable")
    return steps._replace(
        bootstrap_observations={
            name: np.concatenate([x.bootstrap_observations[name] for x in trajectories])[order]
            for name in steps.observations
        }
    )


def columns_of(trajectory: Trajectory, columns: slice) -> Trajectory:
    steps = _map([trajectory], lambda x, axis: (x[0][:, columns] if axis else x[0][columns]).copy())
    owners = bootstrap_rows(trajectory.truncated).nonzero()[1]
    kept = np.isin(owners, np.arange(len(trajectory.weights))[columns])
    bootstrap_outputs = {name: x[kept] for name, x in trajectory.bootstrap_observations.items()}
    return steps._replace(bootstrap_observations=bootstrap_outputs)


def _map(trajectories: list[Trajectory], function: Callable[[list, int], Array]) -> Trajectory:
    """`function` gets a field's arrays and their axis of columns, except for the bootstraps."""
    fields: dict[str, Any] = {"bootstrap_observations": {}}
    for name in set(Trajectory._fields) - fields.keys():
        values = [getattr(trajectory, name) for trajectory in trajectories]
        axis = int(name not in ("start_state", "weights"))
        if isinstance(values[0], dict):
            fields[name] = {key: function([x[key] for x in values], axis) for key in values[0]}
        else:
            fields[name] = function(values, axis)
    return Trajectory(**fields)


def bootstrap_rows(truncated: np.ndarray) -> np.ndarray:
    """The truncations and the last row, whose next observation is not in the row below."""
    mask = truncated.copy()
    mask[-1] = True
    return mask
