"""Flat vectors of named arrays: the weights, and the running statistics that a run keeps."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box

from asyncrl.config.settings import Settings
from asyncrl.envs.parts import Part
from asyncrl.envs.policies import Policies
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError

RETURNS = "returns"


@dataclass(frozen=True)
class Layout:
    shapes: dict[str, tuple[int, ...]]
    dtype: type[np.generic] = np.float32

    @property
    def sizes(self) -> list[int]:
        return [math.prod(shape) for shape in self.shapes.values()]

    @property
    def size(self) -> int:
        return sum(self.sizes)

    def split(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        pieces = np.split(vector, np.cumsum(self.sizes, dtype=int))[:-1]
        return {
            name: piece.reshape(shape)
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }

    def check(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name in sorted(self.shapes.keys() | arrays.keys()):
            found = arrays[name].shape if name in arrays else "nothing"
            wanted = self.shapes.get(name, "nothing")
            if found != wanted:
                raise InputError(
                    f"the checkpoint has {found} for {name}; the network has {wanted}."
                )

    def join(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        self.check(arrays)
        pieces = [arrays[name].ravel() for name in self.shapes]
        return np.concatenate(pieces or [np.zeros(0)], dtype=self.dtype)


def is_normalized(part: Part, settings: Settings) -> bool:
    """Pictures and choices have a known range. A custom network gets any bounded grid in [0, 1]."""
    is_scaled = part.kind == "grid" and part.has_bounds and settings.network.imports()
    is_free = isinstance(part.space, Box) and part.kind != "picture" and not is_scaled
    return settings.env.normalize_observations and is_free


def normalized_parts(settings: Settings, spaces: Spaces) -> dict[str, str]:
    """The name of the normalizer of each part that has one."""
    return {
        name: f"observation{index}"
        for index, (name, part) in enumerate(spaces.parts.items())
        if is_normalized(part, settings)
    }


def normalizer_layout(settings: Settings, policies: Policies) -> Layout:
    """The moments of each normalizer, named POLICY/NORMALIZER."""
    shapes = {}
    for policy, spaces in policies.items():
        for part, name in normalized_parts(settings, spaces).items():
            shapes[f"{policy}/{name}"] = (*spaces.parts[part].shape, 3)
        if settings.env.normalize_rewards:
            shapes[f"{policy}/{RETURNS}"] = (3,)
    return Layout(shapes, np.float64)
