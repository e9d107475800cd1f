"""The weights of custom networks that no optimizer trains.

Frozen weights never change, so a task gets them once. Statistics, such as the moving mean of batch
normalization, are changed by their own layers in each update, and are exchanged now and then.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from asyncrl.backend.framework import Model, Tensor, tf
from asyncrl.errors import InputError
from asyncrl.networks.custom import named_weights, torsos_of
from asyncrl.networks.layout import Layout
from asyncrl.networks.training import SideEffects

Models = Mapping[str, Model]


class UntrainedWeights:
    """One of the two kinds, from all optimizer groups, as one flat vector."""

    def __init__(self, owners: list[tuple[str, str]], online: Models, targets: Models) -> None:
        """Each of the `owners` is a group and a weight's name. A target network has the same."""
        self._owners = {f"{group}/{name}": (group, name) for group, name in owners}
        both = [{k: named_weights(x) for k, x in models.items()} for models in (online, targets)]
        self._copies = [[x[group][name] for x in both if group in x] for group, name in owners]
        self.weights = [copies[0] for copies in self._copies]
        shapes = (tuple(weight.shape) for weight in self.weights)
        self.layout = Layout(dict(zip(self._owners, shapes, strict=True)))

    def assignments(self, vector: Tensor) -> list[Any]:
        return [
            x.value.assign(tf.cast(tf.reshape(piece, x.shape), x.dtype), read_value=False)
            for piece, copies in zip(tf.split(vector, self.layout.sizes), self._copies, strict=True)
            for x in copies
        ]

    def vector(self, values: list[np.ndarray]) -> np.ndarray:
        pairs = zip(self._owners, values, strict=True)
        return self.layout.join({key: np.asarray(x, np.float32) for key, x in pairs})

    def by_group(self, vector: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
        groups: dict[str, dict[str, np.ndarray]] = {}
        for key, array in self.layout.split(vector).items():
            group, name = self._owners[key]
            groups.setdefault(group, {})[name] = array
        return groups

    def from_groups(self, groups: Mapping[str, Mapping[str, np.ndarray]]) -> np.ndarray:
        owners = self._owners.items()
        return self.layout.join({key: groups[group][name] for key, (group, name) in owners})


def frozen_and_statistics(online: Models, targets: Models) -> list[UntrainedWeights]:
    """One call in the training mode shows which is which."""
    kinds: tuple[list[Any], list[Any]] = ([], [])
    for group, model in online.items():
        changed: set[int] = set()
        for torso in torsos_of(model):
            effects = SideEffects(torso)
            effects.call([tf.zeros([2, *x.shape[1:]]) for x in torso.inputs])
            changed.update(effects.changes)
        for name, weight in named_weights(model).items():
            if not weight.trainable:
                kinds[id(weight) in changed].append((group, name))
            elif id(weight) in changed:
                raise InputError(
                    f"a layer of the custom network assigns to {name}, as spectral normalization "
                    "does, but only the optimizer may change a trainable weight. Remove that layer."
                )
    return [UntrainedWeights(owners, online, targets) for owners in kinds]


def seed_states(online: Models) -> list[Any]:
    """The states of the layers' random generators. Each process has its own, and none is saved."""
    variables = (x for model in online.values() for x in model.non_trainable_variables)
    return [x for x in variables if x.name == "seed_generator_state"]
