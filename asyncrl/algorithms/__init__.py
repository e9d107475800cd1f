"""The algorithms, one file each."""

from asyncrl.algorithms.base import Algorithm
from asyncrl.config.presets import PRESETS
from asyncrl.config.settings import Settings
from asyncrl.envs.spaces import Spaces


def make_algorithm(settings: Settings, spaces: Spaces) -> Algorithm:
    return PRESETS[settings.algo.name].load()(settings, spaces)
