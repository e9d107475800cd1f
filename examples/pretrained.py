"""A frozen MobileNet reads road signs, and the layers on top learn. Run these in this folder:

asyncrl-train --config pretrained.yaml
asyncrl-eval best_model.h5 --trust

Keras downloads ImageNet's weights. To use a file instead, add --set network.kwargs.weights=FILE.
"""

import gymnasium
import keras
import numpy as np

SIDE = 96


def trunk(weights):
    return keras.applications.MobileNetV2(
        (SIDE, SIDE, 3), alpha=0.35, include_top=False, weights=weights, pooling="avg"
    )


def build(picture, weights="imagenet"):
    frozen = trunk(weights)
    frozen.trainable = False
    x = frozen(2 * picture - 1)  # asyncrl gives pixels from 0 to 1.
    return keras.layers.Dropout(0.2)(keras.layers.BatchNormalization(momentum=0.9)(x))


class Signs(gymnasium.Env):
    """Ten signs of any colour and size are shown. Naming one's shape pays 1."""

    observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 10
        return self._next_sign(), {}

    def step(self, action):
        reward, self.left = float(action == self.shape), self.left - 1
        return self._next_sign(), reward, self.left == 0, False, {}

    def _next_sign(self):
        random = self.np_random
        self.shape, radius = random.integers(3), random.uniform(24, 36)
        y, x = (np.abs(axis - random.uniform(40, 56)) / radius for axis in np.ogrid[:SIDE, :SIDE])
        disc, ring, cross = x**2 + y**2 < 1, x**2 + y**2 > 0.5, np.minimum(x, y) < 0.25
        inside = [disc, disc & ring, disc & cross][self.shape]
        return inside[..., None] * random.integers(128, 256, 3, dtype=np.uint8)
