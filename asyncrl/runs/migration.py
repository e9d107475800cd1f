"""Converting what an earlier format version stored to the current format."""

from typing import Any

import numpy as np

from asyncrl.config.layers import merge

_VERSION_1 = {
    "env": {"images": "pictures", "unbounded_actions": "linear", "clip_observations": True},
    "network": {"crop_pictures": True},
    "optimizer": {"local_updates": 1},
}
"""The behaviour of version 1, for the settings that now have another default."""
_VERSION_1_LEAST_VARIANCE = 1e-8


def migrated(version: int, metadata: dict[str, Any], arrays: dict[str, Any]) -> tuple[dict, dict]:
    """A checkpoint's metadata, and its arrays by their paths."""
    if version == 1:
        metadata = merge({"settings": _VERSION_1}, metadata)
        arrays = dict(_with_moments(*entry) for entry in arrays.items())
    return metadata, arrays


def _with_moments(path: str, array: np.ndarray) -> tuple[str, np.ndarray]:
    """Version 1 kept the count, the sum and the sum of squares along a first axis."""
    root, policy, group, name = path.split("/", 3)
    if group != "filters":
        return path, array
    count, total, squares = array
    mean, mean_square = total / np.maximum(count, 1), squares / np.maximum(count, 1)
    variance = np.maximum(mean_square - np.square(mean), 0) + _VERSION_1_LEAST_VARIANCE
    moments = np.stack([count, mean, np.where(count > 0, variance, 1.0)], axis=-1)
    return f"{root}/{policy}/normalizers/{name}", moments
