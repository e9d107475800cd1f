"""Which running statistics a run keeps."""

import numpy as np
from gymnasium.spaces import Box

from asyncrl.config.settings import Settings
from asyncrl.envs.parts import Part
from asyncrl.envs.policies import Policies
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.layout import Layout

RETURNS = "returns"


def is_normalized(part: Part, settings: Settings) -> bool:
    """Pictures and choices have a known range. A custom network gets any bounded grid in [0, 1]."""
    is_scaled = part.kind == "grid" and part.has_bounds and settings.network.imports()
    is_free = isinstance(part.space, Box) and part.kind != "picture" and not is_scaled
    return settings.env.normalize_observations and is_free


def normalized_parts(settings: Settings, spaces: Spaces) -> dict[str, str]:
    """The name of the normalizer of each part that has one."""
    return {
        name: f"observation{index}"
        for index, (name, part) in enumerate(spaces.parts.items())
        if is_normalized(part, settings)
    }


def normalizer_layout(settings: Settings, policies: Policies) -> Layout:
    """The moments of each normalizer, named POLICY/NORMALIZER."""
    shapes = {}
    for policy, spaces in policies.items():
        for part, name in normalized_parts(settings, spaces).items():
            shapes[f"{policy}/{name}"] = (*spaces.parts[part].shape, 3)
        if settings.env.normalize_rewards:
            shapes[f"{policy}/{RETURNS}"] = (3,)
    return Layout(shapes, np.float64)
