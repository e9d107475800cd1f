"""A custom optimizer, a custom replay and custom exploration noise.

Run this command in this folder:

asyncrl-train --env Pendulum --algo td3 --replay own_parts:FavourRecent \
    --set optimizer=own_parts:lion --set optimizer.learning_rate=2e-4 \
    --set algo.noise=own_parts:Steady --set algo.noise_kwargs.steps=4
"""

import numpy as np
import tensorflow as tf


def lion(gradient, weights, first, second, learning_rate, count, beta1=0.9, beta2=0.99):
    """The Lion optimizer (Chen et al. 2023). `first` holds its momentum, and `second` is unused."""
    direction = tf.sign(beta1 * first + (1 - beta1) * gradient)
    return -learning_rate * direction, beta2 * first + (1 - beta2) * gradient, second


class FavourRecent:
    """This replay draws pairs of slots at random, and keeps the newer slot of each pair."""

    def __init__(self, capacity, rng):
        self.rng = rng
        self.added_at = np.zeros(capacity, np.int64)  # An empty slot has the time 0.
        self.clock = 0

    def add(self, slots):
        self.clock += 1
        self.added_at[slots] = self.clock

    def remove(self, slots):
        self.added_at[slots] = 0

    def sample(self, size, beta):
        one, other = self.rng.choice(self.added_at.nonzero()[0], (2, size))
        return np.where(self.added_at[one] > self.added_at[other], one, other), np.ones(size)

    def update(self, slots, errors):
        """This replay ignores the errors. A prioritized replay would store them as priorities."""


class Steady:
    """Gaussian noise that keeps each value for `steps` steps."""

    def __init__(self, shape, rng, steps=8):
        self.rng, self.steps = rng, steps
        self.noise, self.age = np.zeros(shape), np.zeros(shape[0], int)

    def sample(self):
        due = self.age % self.steps == 0
        self.noise[due] = self.rng.standard_normal(self.noise[due].shape)
        self.age += 1
        return self.noise

    def reset(self, rows):
        self.age[rows] = 0
