"""Between the parameter store's flat vectors and a checkpoint's named arrays."""

import numpy as np

from asyncrl.distributed.state import TARGET, VECTORS, GroupState, SharedState
from asyncrl.errors import InputError, RunError
from asyncrl.networks.layout import Layout
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import Arrays, Checkpoint

_MOST_WEIGHTS = 100_000_000
"""A snapshot is up to four vectors of 4-byte numbers, and a message holds 2 GB."""


def initial_state(networks: LocalNetworks) -> SharedState:
    size = sum(layout.size for layout in networks.layouts.values())
    if size > _MOST_WEIGHTS:
        raise InputError(f"the network has {size:,} weights; the limit is {_MOST_WEIGHTS:,}.")
    groups = {}
    for group in networks.online:
        weights = networks.initial_weights(group)
        vectors = {name: np.zeros_like(weights) for name in VECTORS} | {"weights": weights}
        groups[group] = GroupState(
            vectors | ({TARGET: weights} if group in networks.targets else {})
        )
    return SharedState(groups)


def restored_state(checkpoint: Checkpoint, networks: LocalNetworks) -> SharedState:
    history = checkpoint.history
    groups = {}
    for group, layout in networks.layouts.items():
        roles = (*VECTORS, TARGET) if group in networks.targets else VECTORS
        vectors = {role: layout.join(checkpoint.named(group, role)) for role in roles}
        groups[group] = GroupState(vectors, history.updates.get(group, 0))
    return SharedState(
        groups, history.steps, history.episodes, history.target_step, history.seconds
    )


def named_arrays(state: SharedState, layouts: dict[str, Layout]) -> Arrays:
    arrays: Arrays = {}
    for name, group in state.groups.items():
        for role, vector in group.vectors.items():
            if not np.isfinite(vector).all():
                raise RunError(f"the parameter server's {role} are not finite, and were not saved.")
            arrays.setdefault(name, {})[role] = layouts[name].split(vector)
    return arrays
