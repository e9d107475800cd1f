"""asyncrl's own layers again, in Keras's built-in ones, which any process can load."""

from functools import singledispatch
from typing import Any

import numpy as np

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.envs.parts import centre_and_radius, choices_of
from asyncrl.networks.blocks import BLOCK, BlockConvolution
from asyncrl.networks.heads import Gaussian
from asyncrl.networks.layers import NoisyDense
from asyncrl.networks.memory import Recurrent
from asyncrl.networks.preparation import Image, Standardize, Vector

ops = keras.ops


@singledispatch
def plainly(layer: Any, *arguments: Any, **keywords: Any) -> Any:
    """Call a layer on symbolic tensors, as it acts on a single step."""
    return layer(*arguments, **keywords)


@plainly.register
def _vector(layer: Vector, x: Tensor) -> Tensor:
    part = layer.part
    if part.box is not None:
        x = ops.reshape(ops.cast(x, "float32"), (-1, *(part.shape or [1])))
        centre, radius = (np.float32(array) for array in centre_and_radius(part.box))
        return (x - centre) / radius if layer.scale else x
    starts, sizes = choices_of(part.space)
    flat = ops.reshape(x, (-1, *[part.depth] * (part.depth > 1), len(sizes)))
    values = np.concatenate([start + np.arange(n) for start, n in zip(starts, sizes, strict=True)])
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    return ops.cast(ops.equal(ops.take(flat, owners, axis=-1), values), "float32")


@plainly.register
def _standardize(layer: Standardize, x: Tensor) -> Tensor:
    """The mean is taken off in two parts, of which the first has the precision of the input."""
    precision, mean = "float64" if x.dtype == "float64" else "float32", layer.mean.numpy()
    coarse = mean.astype(precision)
    x = ops.cast(ops.reshape(ops.cast(x, precision), (-1, *layer.shape)) - coarse, "float32")
    return layer.limited((x - np.float32(mean - coarse)) * layer.factor.numpy())


@plainly.register
def _image(layer: Image, x: Tensor) -> Tensor:
    x = ops.transpose(ops.cast(x, "float32"), layer.order)
    x = ops.reshape(x, (-1, *layer.sides, layer.channels))
    for axis, side in enumerate(layer.sides, 1):
        if side > layer.largest:  # ONNX has no area resize, but along one axis it is a matrix.
            shares = tf.image.resize(np.eye(side)[..., None], [side, layer.largest], "area")
            shrink = keras.layers.Dense(layer.largest, use_bias=False)
            x = ops.swapaxes(shrink(ops.swapaxes(x, axis, 3)), axis, 3)
            shrink.set_weights([shares.numpy()[..., 0]])
    return layer.with_motion((x - layer.low) * (1 / layer.range))


@plainly.register
def _blocks(layer: BlockConvolution, x: Tensor) -> Tensor:
    options = {"data_format": "channels_last", "activation": "relu", "name": layer.name}
    convolution = keras.layers.Conv2D(layer.filters, 2 * BLOCK, BLOCK, **options)
    x = convolution(_image(layer.image, x))
    convolution.set_weights([layer.kernel.numpy(), layer.bias.numpy()])
    return x


@plainly.register
def _noisy(layer: NoisyDense, x: Tensor) -> Tensor:
    mean = keras.layers.Dense(layer.kernel.shape[1], layer.activation, name=layer.name)
    x = mean(x)
    mean.set_weights([layer.kernel.numpy(), layer.bias.numpy()])
    return x


@plainly.register
def _gaussian(layer: Gaussian, mean: Tensor) -> dict[str, Tensor]:
    """Nothing samples from it, so any tensor will do for its width."""
    return {"mean": ops.where(layer.bounded, ops.tanh(mean), mean), "log_std": mean}


@plainly.register
def _recurrent(
    layer: Recurrent, x: Tensor, state: Tensor, restarts: Tensor
) -> tuple[Tensor, Tensor]:
    cell = keras.layers.LSTMCell(layer.cell.units, name=layer.name)
    output, halves = cell(x, list(ops.split(state, 2, axis=1)))
    cell.set_weights(layer.cell.get_weights())
    return output, ops.concatenate(list(halves), axis=1)
