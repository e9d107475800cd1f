"""Between named arrays, as checkpoints hold weights, and one flat vector, as they travel."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from asyncrl.errors import InputError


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

    def join(self, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        for name in sorted(self.shapes.keys() | arrays.keys()):
            found = arrays[name].shape if name in arrays else "nothing"
            wanted = self.shapes.get(name, "nothing")
            if found != wanted:
                raise InputError(
                    f"the checkpoint has {found} for {name}; the network has {wanted}."
                )
        pieces = [arrays[name].ravel() for name in self.shapes]
        return np.concatenate(pieces or [np.zeros(0)], dtype=self.dtype)
