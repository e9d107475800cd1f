"""A checkpoint's policies, ready to act."""

from functools import partial

import numpy as np

from asyncrl.algorithms.policy_set import PolicySet, choose_behaviours
from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.errors import RunError
from asyncrl.learning.loop import Policy
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.trajectory import Named
from asyncrl.runs.checkpoint import Checkpoint


class TrainedPolicies:
    """The networks of a checkpoint, with its normalizers frozen."""

    def __init__(self, checkpoint: Checkpoint, policy: str | None, epsilon: float | None) -> None:
        self.spaces, self.wrapper_state = checkpoint.policies, checkpoint.history.wrapper_state
        self._policies = policies = PolicySet(checkpoint.settings, self.spaces)
        self.behaviours = choose_behaviours(policies, policy, epsilon)
        with globals_preserved():  # Keras draws seeds from the global random generators.
            self._networks = networks = LocalNetworks(policies.build)
        for group, layout in networks.layouts.items():
            networks.load(group, layout.join(checkpoint.named(group, "weights")))
        networks.set_normalizers(
            policies.normalizers.split(policies.normalizers.join(checkpoint.normalizers))
        )
        self._traced = {
            name: networks.trace(partial(algorithm.policy, networks.of(name)[0]))
            for name, algorithm in policies.algorithms.items()
        }

    def start(self, name: str, rows: int, rng: np.random.Generator) -> Policy:
        """One of the policies, at the start of an episode in each row."""
        state = self._policies.algorithms[name].initial_state(self._networks.of(name)[0], rows)
        policy = Policy(partial(self._forward, name), state, rng)
        policy.behaviour = self.behaviours[name]
        return policy

    def _forward(self, name: str, observations: Named, state: Named) -> Named:
        outputs = self._traced[name](observations, state)
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise RunError("the network's output is NaN or infinite for this observation.")
        return outputs
