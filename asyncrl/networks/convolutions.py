"""The built-in networks for images."""

import math

from asyncrl.backend.framework import Tensor, keras

_CONVOLUTIONS = {  # (filters, kernel, stride)
    "small-cnn": [(16, 8, 4), (32, 4, 2)],
    "nature-cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
}
_SMALLEST_FULL_IMAGE = 36
"""Below this the strides would leave nothing, so 3×3 kernels take their place."""


def image_features(x: Tensor, network: str, name: str) -> Tensor:
    if network == "impala-cnn":
        return _residual_stages(x, name)
    return _convolve(x, _CONVOLUTIONS.get(network, []), name)


def _convolve(x: Tensor, layers: list[tuple[int, int, int]], name: str) -> Tensor:
    small = min(x.shape[1:3]) < _SMALLEST_FULL_IMAGE
    for index, (filters, kernel, stride) in enumerate(layers):
        if small:
            kernel, stride = 3, 2 if max(x.shape[1:3]) > 12 else 1
        x = keras.layers.Conv2D(
            filters,
            kernel,
            stride,
            padding="same" if small else "valid",
            data_format="channels_last",
            activation="relu",
            kernel_initializer=keras.initializers.Orthogonal(math.sqrt(2)),
            name=f"{name}_conv{index}",
        )(x)
    return keras.layers.Flatten("channels_last")(x)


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
