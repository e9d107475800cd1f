"""One worker's acting: its networks, its way of exploring, and the rollouts that come of it."""

import secrets
from functools import partial

import numpy as np

from asyncrl.backend.framework import Tensor
from asyncrl.envs.batch import EnvBatch
from asyncrl.envs.scoring import Episode
from asyncrl.rl.n_step import n_step_transitions
from asyncrl.rl.trajectory import Rollout, Transitions
from asyncrl.training.acting import Actor, Mind
from asyncrl.training.kit import Kit
from asyncrl.training.reports import Wrappers


class Explorer:
    def __init__(
        self, number: int, kit: Kit, envs: EnvBatch, env_rng: np.random.Generator | None = None
    ) -> None:
        """Without an `env_rng`, the environments' seeds come from the kit's."""
        self.number = number
        self.exploration = kit.lineup.first.behaviour(1.0, number).exploration
        self._kit = kit
        self._envs = envs
        self._rollouts = 0
        self._rng = kit.rng.spawn(1)[0]
        minds, self._errors = {}, {}
        for name, algorithm in kit.lineup.algorithms.items():
            online, size = kit.networks.of(name)[0], envs.size * algorithm.spaces.width
            minds[name] = Mind(
                kit.networks.trace(partial(algorithm.policy, online)),
                algorithm.initial_state(online, size),
                algorithm.noise(size, self._rng),
                algorithm.records_policy,
            )
            self._errors[name] = kit.networks.trace(partial(self._build_errors, name))
        seeds = (env_rng or self._rng).integers(2**31, size=envs.size).tolist()
        self._actor = Actor(envs, seeds, minds, kit.lineup.settings, self._rng, kit.meter)
        # Not from `rng`: a worker that restarts at the same step would draw the same.
        self._serial = secrets.randbits(52)

    def unroll(
        self, steps: int, version: int, progress: float
    ) -> tuple[list[Rollout], list[Episode]]:
        """Each policy's rollout, good until the next one, when the run has come this far."""
        lineup, networks = self._kit.lineup, self._kit.networks
        replay = lineup.settings.replay
        behaviours = {k: x.behaviour(progress, self.number) for k, x in lineup.algorithms.items()}
        if replay.prefill == "random" and replay.name != "none" and steps < replay.warmup:
            behaviours = {k: x._replace(epsilon=1.0) for k, x in behaviours.items()}
        noise = 0
        if networks.is_noisy:
            networks.set_noise(noise := int(self._rng.integers(2**52)))
        trajectories, episodes = self._actor.unroll(behaviours)
        self._serial += 1
        self._rollouts += 1
        rollouts = []
        for name, trajectory in trajectories.items():
            factor = self._kit.normalizers.observe(name, trajectory)
            rollout = Rollout(trajectory, name, self.number, self._serial, version, noise, factor)
            if replay.actor_priorities:
                rollout = rollout._replace(priorities=self._priorities(rollout))
            rollouts.append(rollout)
        self._kit.meter.lap("act")
        return rollouts, episodes

    def wrappers(self) -> Wrappers:
        return self._rollouts, self._envs.wrapper_state()

    def _priorities(self, rollout: Rollout) -> np.ndarray | None:
        """None if one is not finite. The replay then gives them its default."""
        policy, trajectory = rollout.policy, rollout.trajectory
        algorithm = self._kit.lineup.algorithms[policy]
        assert algorithm.n_step is not None
        transitions = n_step_transitions(trajectory, algorithm.n_step, algorithm.algo.gamma)
        priorities = self._errors[policy](transitions.scaled(rollout.reward_factor))["priorities"]
        return priorities if np.isfinite(priorities).all() else None

    def _build_errors(self, policy: str, transitions: Transitions) -> dict[str, Tensor]:
        """As in Ape-X, an actor has no target network and bootstraps from its own."""
        algorithm, online = self._kit.lineup.algorithms[policy], self._kit.networks.of(policy)[0]
        loss = algorithm.loss(algorithm.value_group, online, online, transitions)
        return {"priorities": loss.required_priorities()}


def steps_in(rollouts: list[Rollout]) -> int:
    return sum(int(rollout.trajectory.valid.sum()) for rollout in rollouts)
