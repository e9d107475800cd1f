"""What the loops of one task work with."""

from typing import NamedTuple

import numpy as np

from asyncrl.algorithms.lineup import Lineup
from asyncrl.networks.local import LocalNetworks
from asyncrl.training.experience import Experience, make_experience
from asyncrl.training.meter import Meter
from asyncrl.training.normalizers import Normalizers


class Kit(NamedTuple):
    lineup: Lineup
    networks: LocalNetworks
    normalizers: Normalizers
    rng: np.random.Generator
    frame_stack: int
    """How many consecutive frames an observation's first axis holds; 1 if it is no stack."""
    meter: Meter

    def new_experience(self) -> dict[str, Experience]:
        """Of each policy."""
        return {
            name: make_experience(self.lineup, name, self.frame_stack, self.rng)
            for name in self.lineup.policies
        }


def make_kit(
    lineup: Lineup, networks: LocalNetworks, rng: np.random.Generator, frame_stack: int
) -> Kit:
    return Kit(lineup, networks, Normalizers(lineup, networks), rng, frame_stack, Meter())
