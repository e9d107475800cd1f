"""Between the parameter store's flat vectors and a checkpoint's named arrays."""

from collections.abc import Callable

import numpy as np

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.envs.policies import SOLE, qualified, unqualified
from asyncrl.errors import InputError, RunError
from asyncrl.learning.state import TARGET, VECTORS, GroupState, SharedState
from asyncrl.networks.custom import named_weights
from asyncrl.networks.layout import RETURNS, Layout
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import UNTRAINED, Arrays, Checkpoint

_MOST_WEIGHTS = 100_000_000
"""A snapshot is up to four vectors of 4-byte numbers, and a message holds 2 GB."""


def initial_state(policies: PolicySet, networks: LocalNetworks) -> SharedState:
    normalizers, untrained = np.zeros(policies.normalizers.size), networks.initial_untrained()
    return _new_state(policies, networks, networks.initial_weights, normalizers, untrained)


def flat_weights(
    networks: LocalNetworks, arrays_of: Callable[[str], dict[str, np.ndarray]]
) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """From each group's arrays to its trainable vector, the frozen weights and the statistics."""
    arrays = {group: arrays_of(group) for group in networks.online}
    for group, model in networks.online.items():
        Layout({k: tuple(x.shape) for k, x in named_weights(model).items()}).check(arrays[group])
    trainable = {
        group: layout.join({name: arrays[group][name] for name in layout.shapes})
        for group, layout in networks.layouts.items()
    }
    return trainable, [x.from_groups(arrays) for x in (networks.frozen, networks.statistics)]


def warm_state(source: Checkpoint, policies: PolicySet, networks: LocalNetworks) -> SharedState:
    """A new run's state, with the weights and normalizers of a checkpoint from --init-from."""

    def source_of(policy: str) -> str:
        if policy not in source.policies and SOLE not in source.policies:
            raise InputError(
                f"the checkpoint has the policies {', '.join(source.policies)}, not {policy}."
            )
        return policy if policy in source.policies else SOLE

    def arrays_of(name: str) -> dict[str, np.ndarray]:
        policy, group = unqualified(name)
        arrays = source.network(qualified(source_of(policy), group))
        if not arrays:
            algorithms = (
                f"{source.settings.algo.name}, which do not fit {policies.settings.algo.name}"
            )
            raise InputError(f"the checkpoint has the networks of {algorithms}.")
        return arrays

    try:
        normalizers = {}
        for name, shape in policies.normalizers.shapes.items():
            policy, own = name.split("/")
            normalizers[name] = source.normalizers.get(
                f"{source_of(policy)}/{own}", np.zeros(shape)
            )
        if _sees_normalized(source.normalizers) != _sees_normalized(normalizers):
            theirs = str(source.settings.env.normalize_observations).lower()
            raise InputError(f"the checkpoint's weights need env.normalize_observations={theirs}.")
        groups, untrained = flat_weights(networks, arrays_of)
        for key in ("activation", "scale_observations", "motion_gain"):
            needed = getattr(source.settings.network, key)
            if getattr(policies.settings.network, key) != needed:
                typed = "null" if needed is None else str(needed).lower()
                raise InputError(f"the checkpoint's weights need network.{key}={typed}.")
        moments = policies.normalizers.join(normalizers)
        return _new_state(policies, networks, groups.__getitem__, moments, untrained)
    except InputError as error:
        raise InputError(f"--init-from: {error}") from None


def _sees_normalized(normalizers: dict[str, np.ndarray]) -> bool:
    return any(not name.endswith(RETURNS) for name in normalizers)


def _new_state(
    policies: PolicySet,
    networks: LocalNetworks,
    weights_of: Callable[[str], np.ndarray],
    normalizers: np.ndarray,
    untrained: list[np.ndarray],
) -> SharedState:
    size = sum(layout.size for layout in networks.layouts.values()) + sum(map(len, untrained))
    if size > _MOST_WEIGHTS:
        raise InputError(f"the network has {size:,} weights, and the limit is {_MOST_WEIGHTS:,}.")
    groups = {}
    for group in networks.online:
        weights = weights_of(group)
        vectors = {name: np.zeros_like(weights) for name in VECTORS} | {"weights": weights}
        groups[group] = GroupState(
            vectors | ({TARGET: weights} if group in policies.targets else {})
        )
    frozen, statistics = untrained
    return SharedState(groups, normalizers=normalizers, frozen=frozen, statistics=statistics)


def restored_state(
    checkpoint: Checkpoint, policies: PolicySet, networks: LocalNetworks
) -> SharedState:
    history = checkpoint.history
    groups = {}
    for group, layout in networks.layouts.items():
        roles = (*VECTORS, TARGET) if group in policies.targets else VECTORS
        vectors = {role: layout.join(checkpoint.named(group, role)) for role in roles}
        groups[group] = GroupState(vectors, history.updates.get(group, 0))
    counters = (history.steps, history.episodes, history.target_step, history.seconds)
    _, untrained = flat_weights(networks, checkpoint.network)
    normalizers = policies.normalizers.join(checkpoint.normalizers)
    return SharedState(groups, *counters, normalizers, *untrained)


def named_arrays(state: SharedState, networks: LocalNetworks) -> Arrays:
    arrays: Arrays = {}
    for name, group in state.groups.items():
        for role, vector in group.vectors.items():
            if not np.isfinite(vector).all():
                raise RunError(f"the parameter server's {role} are not finite, and were not saved.")
            arrays.setdefault(name, {})[role] = networks.layouts[name].split(vector)
    if not np.isfinite(state.statistics).all():
        raise RunError("the statistics of the network's layers are not finite, and were not saved.")
    for kind, vector in ((networks.frozen, state.frozen), (networks.statistics, state.statistics)):
        for name, named in kind.by_group(vector).items():
            arrays[name].setdefault(UNTRAINED, {}).update(named)
    return arrays
