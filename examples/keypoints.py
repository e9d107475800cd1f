"""A custom Keras network, with a custom layer, for the observations of arm.py."""

import keras
import numpy as np


class Keypoints(keras.layers.Layer):
    """A spatial softmax (Levine et al. 2016), which finds where each channel is brightest."""

    def build(self, shape):
        _, height, width, channels = shape
        grid = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        self.places = np.stack(grid, axis=-1).reshape(-1, 2).astype(np.float32)
        self.sharpness = self.add_weight([channels], keras.initializers.Constant(10), name="gain")

    def call(self, images):
        flat = keras.ops.reshape(images, (-1, len(self.places), images.shape[-1]))
        shares = keras.ops.softmax(keras.ops.swapaxes(flat * self.sharpness, 1, 2))
        return keras.ops.matmul(shares, self.places)


def build(observation):
    points = keras.layers.Flatten()(Keypoints()(observation["camera"]))
    return keras.layers.Concatenate()([points, observation["joints"]])
