"""Which running statistics a run keeps."""

import numpy as np
from gymnasium.spaces import Box

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.policies import Policies
from asyncrl.envs.spaces import Spaces
from asyncrl.networks.layout import Layout

RETURNS = "returns"


def filtered_parts(settings: EnvSettings, spaces: Spaces) -> dict[str, str]:
    """The name of each part's filter. Images and choices have none: their range is known."""
    return {
        name: f"observation{index}"
        for index, (name, part) in enumerate(spaces.parts.items())
        if settings.normalize_observations and isinstance(part.space, Box) and not part.image_axes
    }


def filter_layout(settings: EnvSettings, policies: Policies) -> Layout:
    """The `sums_of` each filter, named POLICY/FILTER."""
    shapes = {}
    for policy, spaces in policies.items():
        for part, name in filtered_parts(settings, spaces).items():
            shapes[f"{policy}/{name}"] = (3, *spaces.parts[part].shape)
        if settings.normalize_rewards:
            shapes[f"{policy}/{RETURNS}"] = (3,)
    return Layout(shapes, np.float64)
