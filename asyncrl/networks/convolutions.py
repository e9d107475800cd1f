"""The built-in networks for images."""

import math

from asyncrl.backend.framework import Tensor, keras
from asyncrl.envs.parts import SMALLEST_PICTURE
from asyncrl.networks.blocks import BlockConvolution
from asyncrl.networks.preparation import Image

_CONVOLUTIONS = {  # (filters, kernel, stride)
    "small-cnn": [(16, 8, 4), (32, 4, 2)],
    "nature-cnn": [(32, 8, 4), (64, 4, 2), (64, 3, 1)],
}


def image_features(raw: Tensor, image: Image, network: str, name: str) -> Tensor:
    """`image` is the layer that prepares the `raw` part."""
    if network == "impala-cnn":
        return _residual_stages(image(raw), name)
    x = image(raw)
    small = min(x.shape[1:3]) < SMALLEST_PICTURE  # The strides would leave nothing of it.
    for index, (filters, kernel, stride) in enumerate(_CONVOLUTIONS.get(network, [])):
        label, initializer = f"{name}_conv{index}", keras.initializers.Orthogonal(math.sqrt(2))
        if index == 0 and not small and BlockConvolution.fits(raw, image):
            x = BlockConvolution(image, filters, initializer, label)(raw)
            continue
        if small:
            kernel, stride = 3, 2 if max(x.shape[1:3]) > 12 else 1
        x = keras.layers.Conv2D(
            filters,
            kernel,
            stride,
            padding="valid" if image.is_picture and not small else "same",  # That drops no edge.
            data_format="channels_last",
            activation="relu",
            kernel_initializer=initializer,
            name=label,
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
