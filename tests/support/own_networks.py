"""Keras builders, sound and unsound."""

import keras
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
    return layers.Dense(1, activity_regularizer="l2")(observation)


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
