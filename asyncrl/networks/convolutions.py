"""The built-in networks for images."""

import math
from typing import Any

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.config.settings import NetworkSettings
from asyncrl.envs.parts import SMALLEST_PICTURE
from asyncrl.networks.layers import call_copy
from asyncrl.networks.preparation import Image

_CONVOLUTIONS = {  # (filters, kernel, stride)
    "small-cnn": [(16, 8, 4), (32, 4, 2)],
    "nature-cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
}
BLOCK = 4
"""The side of a block of pixels. It equals both the stride and the bytes in an int32."""


def image_features(raw: Tensor, image: Image, network: NetworkSettings, name: str) -> Tensor:
    """`image` is the layer that prepares the `raw` part."""
    if network.name == "impala-cnn":
        return _residual_stages(image(raw), name)
    x = image(raw)
    small = min(x.shape[1:3]) < SMALLEST_PICTURE  # The strides would leave nothing of it.
    for index, (filters, kernel, stride) in enumerate(_CONVOLUTIONS.get(network.name, [])):
        label, initializer = f"{name}_conv{index}", keras.initializers.Orthogonal(math.sqrt(2))
        if index == 0 and not small and BlockConvolution.fits(raw, image):
            x = BlockConvolution(image, filters, initializer, label)(raw)
            continue
        if small:
            kernel, stride = 3, 2 if max(x.shape[1:3]) > 12 else 1
        is_grid = small or not image.is_picture  # A cell on its edge counts as much as any other.
        if not is_grid and not network.crop_pictures:
            x = _padded_to_fit(x, kernel, stride)
        x = keras.layers.Conv2D(
            filters,
            kernel,
            stride,
            padding="same" if is_grid else "valid",
            data_format="channels_last",
            activation="relu",
            kernel_initializer=initializer,
            name=label,
        )(x)
    return keras.layers.Flatten("channels_last")(x)


def _padded_to_fit(x: Tensor, kernel: int, stride: int) -> Tensor:
    """With the fewest zeros that let the kernel reach the last row and the last column."""
    margins = [(0, (kernel - side) % stride) for side in x.shape[1:3]]
    return keras.layers.ZeroPadding2D(margins, "channels_last")(x) if any(map(any, margins)) else x


def _residual_stages(x: Tensor, name: str) -> Tensor:
    """The large network of Espeholt et al. 2018, figure 3."""

    def convolution(x: Tensor, filters: int, label: str) -> Tensor:
        options = {"padding": "same", "data_format": "channels_last"}
        return keras.layers.Conv2D(filters, 3, name=f"{name}_{label}", **options)(x)

    for stage, filters in enumerate((16, 32, 32)):
        x = convolution(x, filters, f"stage{stage}")
        x = keras.layers.MaxPooling2D(3, 2, "same", "channels_last")(x)
        for block in (f"stage{stage}_block{number}" for number in range(2)):
            inner = convolution(keras.ops.relu(x), filters, f"{block}_conv0")
            x = x + convolution(keras.ops.relu(inner), filters, f"{block}_conv1")
    return keras.layers.Flatten("channels_last")(keras.ops.relu(x))


class BlockConvolution(keras.layers.Layer):
    """An `Image`, an 8×8 convolution of stride 4 and a ReLU, with the weights that those have.

    With each 4×4 block's pixels as channels, it is a 2×2 convolution of stride 1, which fills the
    vector registers. And the pixels move to their places four at a time.
    """

    def __init__(self, image: Image, filters: int, initializer: Any, name: str) -> None:
        super().__init__(autocast=False, name=name)
        self.image = image
        self.filters = filters
        self._initializer = initializer

    @staticmethod
    def fits(raw: Tensor, image: Image) -> bool:
        """Whether `raw` is an unshrunk picture of bytes from 0, channels first, in whole blocks."""
        return (
            image.is_picture
            and (raw.dtype, image.low, image.order) == ("uint8", 0, [0, 2, 3, 1])
            and all(side % BLOCK == 0 and side <= image.largest for side in image.sides)
        )

    def build(self, shape: tuple[int, ...]) -> None:
        kernel = (2 * BLOCK, 2 * BLOCK, self.image.channels, self.filters)
        self.kernel = self.add_weight(kernel, self._initializer, name="kernel")
        self.bias = self.add_weight((self.filters,), "zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        channels, (rows, columns) = self.image.channels, (x // BLOCK for x in self.image.sides)
        depth = channels * BLOCK**2
        words = tf.bitcast(tf.reshape(x, [-1, channels, rows, BLOCK, columns, BLOCK]), tf.int32)
        blocks = tf.bitcast(tf.transpose(words, [0, 2, 4, 1, 3]), tf.uint8)
        blocks = tf.cast(tf.reshape(blocks, [-1, rows, columns, depth]), tf.float32)
        # What the `Image` does to the pixels is linear, so the kernel can do it for far less.
        preparation = self.image.with_motion(tf.eye(channels) / self.image.range)
        kernel = tf.reshape(tf.matmul(preparation, self.kernel), [2, BLOCK, 2, BLOCK, channels, -1])
        kernel = tf.reshape(tf.transpose(kernel, [0, 2, 4, 1, 3, 5]), [2, 2, depth, self.filters])
        return tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(blocks, kernel, 1, "VALID"), self.bias))

    def exported(self, x: Tensor) -> Tensor:
        options = {"data_format": "channels_last", "activation": "relu"}
        convolution = keras.layers.Conv2D(self.filters, 2 * BLOCK, BLOCK, **options)
        return call_copy(convolution, self, self.image.exported(x))
