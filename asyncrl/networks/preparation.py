"""From the parts of an observation to float32 numbers of a size that a network can learn from."""

import math
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.envs.parts import Part, centre_and_radius, choices_of

MOST_DEVIATIONS = 10.0


class Vector(keras.layers.Layer):
    """Encodes choices as one-hot. A Box keeps its shape, and `scale` maps it to [-1, 1]."""

    def __init__(self, part: Part, scale: bool) -> None:
        super().__init__(autocast=False)
        self.part = part
        self.scale = scale

    def call(self, x: Tensor) -> Tensor:
        part, ops = self.part, keras.ops
        if part.box is not None:
            x = ops.reshape(ops.cast(x, "float32"), (-1, *(part.shape or [1])))
            centre, radius = (np.float32(array) for array in centre_and_radius(part.box))
            return (x - centre) / radius if self.scale else x
        starts, sizes = choices_of(part.space)
        flat = ops.reshape(x, (-1, *[part.depth] * (part.depth > 1), len(sizes)))
        values = np.concatenate([x + np.arange(n) for x, n in zip(starts, sizes, strict=True)])
        owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        return ops.cast(ops.equal(ops.take(flat, owners, axis=-1), values), "float32")

    exported = call


class Standardize(keras.layers.Layer):
    """Standardizes each number of a part, by statistics that are assigned and not trained.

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
        return self._compress(self._centre(x, self.mean.value) * self.factor)

    def exported(self, x: Tensor) -> Tensor:
        """The mean is subtracted in two parts, of which the first has the input's precision."""
        mean = self.mean.numpy()
        coarse = mean.astype("float64" if x.dtype == "float64" else "float32")
        centred = self._centre(x, coarse) - np.float32(mean - coarse)
        return self._compress(centred * self.factor.numpy())

    def _centre(self, x: Tensor, mean: Tensor) -> Tensor:
        x = keras.ops.reshape(keras.ops.cast(x, mean.dtype.name), (-1, *self.shape))
        return keras.ops.cast(x - mean, "float32")

    def _compress(self, x: Tensor) -> Tensor:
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
    With a `motion_gain` the first axis is time, and the output passes through `with_motion`.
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
        x = self._channels_last(x)
        if max(self.sides) > self.largest:
            x = tf.image.resize(x, [min(side, self.largest) for side in self.sides], "area")
        return self._scale(tf.cast(x, tf.float32))

    def exported(self, x: Tensor) -> Tensor:
        x = self._channels_last(keras.ops.cast(x, "float32"))
        for axis, side in enumerate(self.sides, 1):
            if side > self.largest:  # ONNX has no area resize, but along one axis it is a matrix.
                shares = tf.image.resize(np.eye(side)[..., None], [side, self.largest], "area")
                shrink = keras.layers.Dense(self.largest, use_bias=False)
                x = keras.ops.swapaxes(shrink(keras.ops.swapaxes(x, axis, 3)), axis, 3)
                shrink.set_weights([shares.numpy()[..., 0]])
        return self._scale(x)

    def _channels_last(self, x: Tensor) -> Tensor:
        x = keras.ops.transpose(x, self.order)
        return keras.ops.reshape(x, (-1, *self.sides, self.channels))

    def _scale(self, x: Tensor) -> Tensor:
        return self.with_motion((x - self.low if np.any(self.low) else x) * (1 / self.range))

    def with_motion(self, x: Tensor) -> Tensor:
        """Each change from a frame to the next, amplified, then the newest frame.

        Nothing is lost, and a ball of a few pixels stands out from the scenery.
        """
        if self._motion_gain is None:
            return x
        changes = x[..., self._colours :] - x[..., : -self._colours]
        return keras.ops.concatenate([changes * self._motion_gain, x[..., -self._colours :]], -1)
