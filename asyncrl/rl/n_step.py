"""n-step returns, in NumPy so that a replay can use them."""

from typing import NamedTuple

import numpy as np

from asyncrl.rl.trajectory import Trajectory, Transitions, bootstrap_rows


class NStep(NamedTuple):
    returns: np.ndarray
    discounts: np.ndarray
    lengths: np.ndarray


def n_step_returns(
    rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray, gamma: float
) -> NStep:
    """Sum windows of [n, N] rewards, each up to its first terminated or truncated step."""
    if not rewards.shape == terminated.shape == truncated.shape:
        raise ValueError(f"shapes differ: {rewards.shape}, {terminated.shape}, {truncated.shape}")
    n, count = rewards.shape
    stops = terminated | truncated
    stops[-1] = True
    last = stops.argmax(axis=0)
    offsets = np.arange(n)[:, None]
    returns = np.where(offsets <= last, gamma**offsets * rewards, 0).sum(axis=0)
    discounts = np.where(terminated[last, np.arange(count)], 0, gamma ** (last + 1))
    return NStep(returns.astype(np.float32), discounts.astype(np.float32), last + 1)


def n_step_transitions(trajectory: Trajectory, n: int, gamma: float) -> Transitions:
    """One transition for each row, looking as far ahead as the trajectory allows, up to n."""
    length, width = trajectory.rewards.shape
    size = length * width
    bootstraps = bootstrap_rows(trajectory.truncated).ravel()
    rows = np.arange(size)
    windows = np.minimum(rows + width * np.arange(n)[:, None], size - 1)
    result = n_step_returns(
        trajectory.rewards.ravel()[windows],
        trajectory.terminated.ravel()[windows],
        bootstraps[windows],
        gamma,
    )
    last = rows + width * (result.lengths - 1)
    following = np.where(bootstraps[last], size + np.cumsum(bootstraps)[last] - 1, last + width)
    flat = {name: x.reshape(size, *x.shape[2:]) for name, x in trajectory.observations.items()}
    return Transitions(
        observations=flat,
        actions=trajectory.actions.reshape(size, *trajectory.actions.shape[2:]),
        returns=result.returns,
        discounts=result.discounts,
        next_observations={
            name: np.concatenate([x, trajectory.bootstrap_observations[name]])[following]
            for name, x in flat.items()
        },
        weights=trajectory.valid.ravel().astype(np.float32),
    )
