"""A checkpoint's policies, ready to choose in asyncrl's own terms."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.envs.spaces import Observations
from asyncrl.errors import InputError, RunError, did_you_mean
from asyncrl.rl.exploration import POLICIES, Behaviour, choose_actions
from asyncrl.rl.trajectory import Named
from asyncrl.runs.checkpoint import Checkpoint

if TYPE_CHECKING:
    from asyncrl.algorithms.lineup import Lineup


class Player:
    """Its normalizers stay as the checkpoint has them."""

    def __init__(self, checkpoint: Checkpoint, policy: str | None, epsilon: float | None) -> None:
        # Only now, because importing TensorFlow takes seconds and bad input should not.
        from asyncrl.algorithms.lineup import Lineup
        from asyncrl.networks.local import LocalNetworks

        self.policies, self.wrapper_state = checkpoint.policies, checkpoint.history.wrapper_state
        self._lineup = lineup = Lineup(checkpoint.settings, self.policies)
        self.behaviours = choose_behaviours(lineup, policy, epsilon)
        with globals_preserved():  # Keras draws its initializers' seeds from them.
            self._networks = networks = LocalNetworks(lineup.build)
        for group, layout in networks.layouts.items():
            networks.load(group, layout.join(checkpoint.named(group, "weights")))
        networks.set_normalizers(
            lineup.normalizers.split(lineup.normalizers.join(checkpoint.normalizers))
        )
        self.outputs = {
            name: networks.trace(partial(algorithm.policy, networks.of(name)[0]))
            for name, algorithm in lineup.algorithms.items()
        }

    def initial_state(self, policy: str, size: int) -> Named:
        return self._lineup.algorithms[policy].initial_state(self._networks.of(policy)[0], size)

    def choose(
        self, policy: str, observations: Observations, state: Named, rng: np.random.Generator
    ) -> tuple[np.ndarray, Named]:
        """The actions, and the next recurrent state."""
        outputs = self.outputs[policy](observations, state)
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise RunError("the network's output is NaN or infinite for this observation.")
        actions = choose_actions(outputs, self.behaviours[policy], rng)
        return actions, {name: outputs[name] for name in state}


def choose_behaviours(
    lineup: "Lineup", kind: str | None, epsilon: float | None
) -> dict[str, Behaviour]:
    chosen = {}
    for name, algorithm in lineup.algorithms.items():
        behaviours = algorithm.evaluation_behaviours()
        kinds = [behaviour.policy for behaviour in behaviours]
        if kind is not None and kind not in kinds:
            hint = "" if kind in POLICIES else did_you_mean(str(kind), POLICIES)
            raise InputError(
                f"this agent's policy can be {' or '.join(kinds)}, not {kind!r}.{hint}"
            )
        if epsilon and not algorithm.spaces.bounded_actions.all():
            raise InputError(
                "epsilon must be 0: there is no uniform choice among unbounded actions."
            )
        behaviour = behaviours[0] if kind is None else behaviours[kinds.index(kind)]
        chosen[name] = behaviour if epsilon is None else behaviour._replace(epsilon=epsilon)
    return chosen
