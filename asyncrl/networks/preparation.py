"""From the parts of an observation to float32 numbers of a size that a network can learn from."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.envs.parts import Part, centre_and_radius, choices_of

MOST_DEVIATIONS = 10.0


class Vector(keras.layers.Layer):
    """One-hot for choices, and optionally within [-1, 1] for a Box, which keeps its shape."""

    def __init__(self, part: Part, scale: bool) -> None:
        super().__init__(autocast=False)
        self.part = part
        self.scale = scale

    def call(self, x: Tensor) -> Tensor:
        part = self.part
        if part.box is None:
            return self._one_hot(x)
        x = tf.reshape(tf.cast(x, tf.float32), [-1, *(part.shape or [1])])
        if not self.scale:
            return x
        centre, radius = (np.float32(array) for array in centre_and_radius(part.box))
        return (x - centre) / radius

    def _one_hot(self, x: Tensor) -> Tensor:
        part = self.part
        starts, sizes = choices_of(part.space)
        if isinstance(part.space, Discrete):
            return tf.one_hot(x - int(starts[0]), int(sizes[0]))
        flat = tf.reshape(x, [-1, *[part.depth] * (part.depth > 1), len(sizes)])
        values = np.concatenate(
            [start + np.arange(n) for start, n in zip(starts, sizes, strict=True)]
        )
        owners = np.repeat(np.arange(len(sizes)), sizes)
        return tf.cast(tf.equal(tf.gather(flat, owners, axis=-1), values), tf.float32)


class Standardize(keras.layers.Layer):
    """Each of a part's raw numbers, by statistics that are set from outside and learn nothing.

    Beyond `MOST_DEVIATIONS` a value grows logarithmically, so outliers stay small but distinct.
    """

    def __init__(self, normalizer_name: str, part: Part, clips: bool) -> None:
        super().__init__(autocast=False)
        self.normalizer_name = normalizer_name
        self.shape = part.shape or (1,)
        self.precision = "float64" if part.dtype is np.float64 else "float32"
        self.clips = clips

    def build(self, shape: tuple[int, ...]) -> None:
        options = {"trainable": False, "autocast": False}
        self.mean = self.add_weight(self.shape, "zeros", self.precision, name="mean", **options)
        self.factor = self.add_weight(self.shape, "zeros", name="factor", **options)

    def call(self, x: Tensor) -> Tensor:
        x = tf.reshape(tf.cast(x, self.precision), [-1, *self.shape]) - self.mean.value
        return self.limited(tf.cast(x, tf.float32) * self.factor)

    def limited(self, x: Tensor) -> Tensor:
        inner = keras.ops.clip(x, -MOST_DEVIATIONS, MOST_DEVIATIONS)
        return inner if self.clips else inner + keras.ops.arcsinh(x - inner)

    def assignments(self, mean: Tensor, factor: Tensor) -> list[Any]:
        return [
            v.value.assign(tf.reshape(tf.cast(x, v.dtype), v.shape), read_value=False)
            for v, x in ((self.mean, mean), (self.factor, factor))
        ]


class Image(keras.layers.Layer):
    """A grid or a picture with its channels last, and in [0, 1] if it has bounds to `scale` by.

    A picture has one range and no side above `largest`. Each number of a grid has its own range.
    With a `motion_gain` its first axis is time, and it comes out `with_motion`.
    """

    def __init__(
        self, part: Part, largest: int, motion_gain: float | None = None, scale: bool = True
    ) -> None:
        super().__init__(autocast=False)
        assert part.image_axes is not None and part.box is not None
        others = [axis for axis in range(len(part.shape)) if axis not in part.image_axes]
        self.order = [0, *(axis + 1 for axis in (*part.image_axes, *others))]
        self.sides = [part.shape[axis] for axis in part.image_axes]
        self.channels = math.prod(part.shape[axis] for axis in others)
        self.is_picture = part.kind == "picture"
        self.largest = largest if self.is_picture else max(self.sides)
        self._motion_gain = motion_gain
        self._colours = self.channels // part.shape[0]
        self.low: Any = 0.0
        self.range: Any = 1.0
        if self.is_picture:
            low, high = float(part.box.low.min()), float(part.box.high.max())
            self.low, self.range = (low, high - low) if 0 < high - low < 1e6 else (0.0, 1.0)
        elif scale and part.has_bounds:
            centre, radius = centre_and_radius(part.box)
            self.low, self.range = (self._laid_out(x, part) for x in (centre - radius, 2 * radius))

    def _laid_out(self, bound: np.ndarray, part: Part) -> np.ndarray:
        bound = np.broadcast_to(bound, (1, *part.shape)).transpose(self.order)
        return bound.reshape(*self.sides, self.channels).astype(np.float32)

    def call(self, x: Tensor) -> Tensor:
        x = tf.reshape(tf.transpose(x, self.order), [-1, *self.sides, self.channels])
        if max(self.sides) > self.largest:
            x = tf.image.resize(x, [min(side, self.largest) for side in self.sides], "area")
        x = tf.cast(x, tf.float32)
        return self.with_motion((x - self.low if np.any(self.low) else x) * (1 / self.range))

    def with_motion(self, x: Tensor) -> Tensor:
        """Each change from a frame to the next, amplified, then the newest frame.

        Nothing is lost, and a ball of a few pixels stands out from the scenery.
        """
        if self._motion_gain is None:
            return x
        changes = x[..., self._colours :] - x[..., : -self._colours]
        return keras.ops.concatenate([changes * self._motion_gain, x[..., -self._colours :]], -1)
