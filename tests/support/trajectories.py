import numpy as np

from asyncrl.envs.policies import SOLE
from asyncrl.rl.trajectory import Rollout, Trajectory, bootstrap_rows


def trajectory(observations, following, rewards, terminated=False, truncated=False, valid=True):
    """From [T, B, ...] arrays, where `following` is what came after each step."""
    rewards = np.asarray(rewards, np.float32)
    terminated, truncated, valid = (
        np.broadcast_to(np.asarray(flags, bool), rewards.shape)
        for flags in (terminated, truncated, valid)
    )
    return Trajectory(
        observations={"observation": np.asarray(observations)},
        actions=np.arange(rewards.size).reshape(rewards.shape) % 2,
        rewards=rewards,
        terminated=terminated,
        truncated=truncated,
        valid=valid,
        bootstrap_observations={"observation": np.asarray(following)[bootstrap_rows(truncated)]},
        start_state={},
        restarts=np.zeros(rewards.shape, bool),
        policy={},
        weights=np.ones(rewards.shape[1], np.float32),
    )


def rollout(steps, worker=0, serial=0, priorities=None):
    return Rollout(steps, SOLE, worker, serial, version=0, noise=0, priorities=priorities)


def column(*values):
    """One environment's values as [T, 1]."""
    return np.array(values)[:, None]
