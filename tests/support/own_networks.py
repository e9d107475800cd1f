"""Keras builders, sound and unsound."""

import keras
import numpy as np
import tensorflow as tf
from keras import layers


class Gain(layers.Layer):
    def build(self, shape):
        self.gain = self.add_weight(shape[-1:], "ones")

    def call(self, x):
        return x * self.gain


def joined(observation, width=5):
    parts = [layers.Flatten()(part) for part in keras.tree.flatten(observation)]
    x = layers.Concatenate()(parts) if parts[1:] else parts[0]
    return Gain()(layers.Dense(width, "tanh")(x))


def stack(layer="LayerNormalization", **kwargs):
    return keras.Sequential([layers.Dense(3), getattr(layers, layer)(**kwargs)])


def doubled(x):
    return 2 * x


def activated(observation, name):
    return layers.Dense(4, doubled if name == "own" else name)(observation)


def penalized(observation):
    return layers.Dense(1, kernel_regularizer=keras.regularizers.L2(0.5), name="lean")(observation)


def busy(observation):
    return layers.Dense(1, activity_regularizer=keras.regularizers.L1(0.5), name="busy")(
        observation
    )


class Costly(layers.Layer):
    def call(self, x):
        self.add_loss(3 * keras.ops.mean(x))
        return x


def costly(observation):
    return Costly()(layers.Dense(1, name="paid")(observation))


class Restless(layers.Layer):
    def call(self, x):
        return x + tf.random.normal(tf.shape(x))


def restless(observation):
    return Restless()(observation)


def spectral(observation):
    return layers.SpectralNormalization(layers.Dense(2))(observation)


def bounded(observation):
    return layers.Dense(2, kernel_constraint="non_neg")(observation)


def ordinary(observation, is_frozen=True, dropout=0.3, momentum=0.9):
    """It has every kind of weight that does not train. Each process draws other frozen ones."""
    parts = [layers.Flatten()(part) for part in keras.tree.flatten(observation)]
    x = layers.Dense(16, "tanh", trainable=not is_frozen)(layers.Concatenate()(parts))
    x = layers.BatchNormalization(momentum=momentum)(layers.Dense(16)(x))
    return layers.Dropout(dropout)(layers.ReLU()(x))


def normalized(observation):
    return layers.BatchNormalization(momentum=0.75, name="norm")(observation)


def shifted(observation):
    return normalized(layers.Dense(1, name="before")(observation))


def usual(x):
    for _ in range(2):
        x = layers.ReLU()(layers.BatchNormalization()(layers.Dense(64)(x)))
    return layers.Dropout(0.1)(x)


def dropping(observation):
    return layers.Dropout(0.5)(layers.Dense(200, name="wide")(observation))


def adapted(observation):
    """As the first layers of EfficientNet are, when its weights have been loaded."""
    x = (layer := layers.Normalization())(observation)
    layer.set_weights([np.float32([1, 2, 3, 4]), np.float32([4, 4, 4, 4]), np.array(7)])
    return x


def pretrained(observation, file):
    model = keras.Sequential([keras.Input([1]), layers.Dense(2, name="known")])
    model.load_weights(file)
    return model


def nothing(observation):
    return None


ONE = layers.Dense(2)
ONE.build((None, 1))


def reused(observation):
    return ONE(observation)


WATCHED = []


class Watching(keras.layers.Layer):
    """It keeps its inputs, where they are numbers."""

    def call(self, x):
        if hasattr(x, "numpy") and tf.executing_eagerly():
            WATCHED.append(x.numpy())
        return x


def watched(observation):
    return layers.Dense(4)(Watching()(observation))
