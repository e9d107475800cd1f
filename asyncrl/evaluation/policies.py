"""A checkpoint's policies, ready to act."""

from functools import partial

import numpy as np

from asyncrl.algorithms.base import Algorithm
from asyncrl.algorithms.policy_set import PolicySet, choose_behaviours
from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.errors import RunError
from asyncrl.learning.loop import Policy
from asyncrl.learning.normalizers import reward_factor_of
from asyncrl.learning.snapshots import flat_weights
from asyncrl.networks.layout import RETURNS
from asyncrl.networks.local import LocalNetworks, Models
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
        networks.load_all(*flat_weights(networks, checkpoint.network))
        layout = policies.normalizers
        self._normalizers = layout.split(layout.join(checkpoint.normalizers))
        networks.set_normalizers(self._normalizers)
        self._traced, self._values = {}, {}
        for name, algorithm in policies.algorithms.items():
            online = networks.of(name)[0]
            self._traced[name] = networks.trace(partial(algorithm.policy, online))
            self._values[name] = networks.trace(partial(_values, algorithm, online))

    def start(self, name: str, rows: int, rng: np.random.Generator) -> Policy:
        """One of the policies, at the start of an episode in each row."""
        policy = Policy(partial(self._forward, name), self._initial_state(name, rows), rng)
        policy.behaviour = self.behaviours[name]
        return policy

    def values(self, name: str, observations: Named) -> np.ndarray:
        """At the start of an episode, in the units of the environment's own rewards."""
        state = self._initial_state(name, len(next(iter(observations.values()))))
        moments = self._normalizers.get(f"{name}/{RETURNS}")
        factor = 1.0 if moments is None else reward_factor_of(moments)
        values = self._values[name](observations, state)["values"].astype(np.float64)
        return values / (factor * self._policies.settings.env.reward_scale)

    def _initial_state(self, name: str, rows: int) -> Named:
        return self._policies.algorithms[name].initial_state(self._networks.of(name)[0], rows)

    def _forward(self, name: str, observations: Named, state: Named) -> Named:
        outputs = self._traced[name](observations, state)
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise RunError("the network's output is NaN or infinite for this observation.")
        return outputs


def _values(algorithm: Algorithm, online: Models, observations: Named, state: Named) -> Named:
    return {"values": algorithm.value(online, observations, state)}
