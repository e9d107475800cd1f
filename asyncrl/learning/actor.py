"""A worker's actor, which explores and turns its environments' steps into rollouts."""

import secrets
from functools import partial

import numpy as np

from asyncrl.algorithms.base import Algorithm
from asyncrl.backend.framework import Tensor
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.scoring import Episode
from asyncrl.learning.hindsight import HindsightRecorder
from asyncrl.learning.loop import EnvironmentLoop, Policy
from asyncrl.learning.replica import Replica
from asyncrl.learning.rollouts import RolloutRecorder
from asyncrl.learning.staggered import StaggeredRecorder
from asyncrl.networks.local import Models
from asyncrl.rl.n_step import n_step_transitions
from asyncrl.rl.trajectory import Rollout, Trajectory, Transitions


class Actor:
    def __init__(
        self, number: int, replica: Replica, envs: EnvBatch, env_rng: np.random.Generator
    ) -> None:
        self.number, self.replica, self.envs = number, replica, envs
        self._rung = number % replica.settings.workers
        """A worker that has joined the run explores as one of the run's own does."""
        self.exploration = replica.policies.first.behaviour(1.0, self._rung).exploration
        self.rollouts = self.steps = 0
        self.reported = 0
        """The steps that the master has been told of."""
        self._rng, networks = replica.rng.spawn(1)[0], replica.networks
        self._policies, self._errors = {}, {}
        for name, algorithm in replica.policies.algorithms.items():
            online, size = networks.of(name)[0], envs.size * algorithm.spaces.width
            forward, noise = (
                networks.trace(partial(algorithm.policy, online)),
                algorithm.noise(size, self._rng),
            )
            self._policies[name] = Policy(
                forward, algorithm.initial_state(online, size), self._rng, noise
            )
            self._errors[name] = networks.trace(partial(_errors, algorithm, online))
        seeds = env_rng.integers(2**31, size=envs.size).tolist()
        loop = EnvironmentLoop(envs, seeds, self._policies, replica.timings)
        recorder = StaggeredRecorder if envs.may_wait else RolloutRecorder
        self._recorder = (
            HindsightRecorder(loop, replica.settings, self._rng)
            if replica.settings.replay.hindsight
            else recorder(loop, replica.settings, algorithm.records_policy)
        )
        # This is not from `rng`, because a worker that restarts at the same step would repeat it.
        self._serial = secrets.randbits(52)

    def unroll(
        self, steps: int, version: int, progress: float
    ) -> tuple[list[Rollout], list[Episode]]:
        """Each policy's rollout, given how far the run has come. The next call overwrites them."""
        replica, replay = self.replica, self.replica.settings.replay
        is_random = replay.prefill == "random" and replay.name != "none" and steps < replay.warmup
        for name, policy in self._policies.items():
            behaviour = replica.policies.algorithms[name].behaviour(progress, self._rung)
            policy.behaviour = behaviour._replace(epsilon=1.0) if is_random else behaviour
        noise = 0
        if replica.networks.is_noisy:
            replica.networks.set_noise(noise := int(self._rng.integers(2**52)))
        trajectories, episodes = self._recorder.unroll()
        self.rollouts += 1
        self._serial += 1 if self._recorder.continues else 2
        rollouts, serial = [], self._serial
        for name, trajectory in trajectories.items():
            factor = replica.normalizers.observe(name, trajectory)
            priorities = (
                self._priorities(name, trajectory, factor) if replay.actor_priorities else None
            )
            rollouts.append(
                Rollout(trajectory, name, self.number, serial, version, noise, factor, priorities)
            )
        self.steps += steps_in(rollouts)
        replica.timings.lap("act")
        return rollouts, episodes

    def _priorities(self, policy: str, trajectory: Trajectory, factor: float) -> np.ndarray | None:
        """Returns None if one is not finite. The replay then uses its default priority."""
        algo = self.replica.policies.algorithms[policy].algo
        transitions = n_step_transitions(trajectory, algo.n_step, algo.gamma)
        priorities = self._errors[policy](transitions.scaled(factor))["priorities"]
        return priorities if np.isfinite(priorities).all() else None


def _errors(algorithm: Algorithm, online: Models, transitions: Transitions) -> dict[str, Tensor]:
    """As in Ape-X, an actor has no target network and bootstraps from the online one."""
    loss = algorithm.loss(algorithm.value_group, online, online, transitions)
    return {"priorities": loss.required_priorities()}


def steps_in(rollouts: list[Rollout]) -> int:
    return sum(int(rollout.trajectory.valid.sum()) for rollout in rollouts)
