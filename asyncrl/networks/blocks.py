"""The first convolution of the Atari networks, in the form that is quickest on a CPU."""

from typing import Any

from asyncrl.backend.framework import Tensor, keras, tf
from asyncrl.networks.preparation import Image

BLOCK = 4
"""The stride, and the bytes in an int32."""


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
        """Whether it is a picture of bytes from 0, channels first, in whole blocks, not shrunk."""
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
