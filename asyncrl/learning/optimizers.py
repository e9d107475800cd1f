"""Optimizer state and steps, as operations on flat vectors."""

from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np

from asyncrl import imports
from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend import resources
from asyncrl.backend.calls import Call, bind
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.errors import InputError
from asyncrl.learning.state import TARGET, VECTORS, GroupState
from asyncrl.networks.local import LocalNetworks
from asyncrl.rl.trajectory import Named


class Shard:
    """One server's slice of an optimizer group. It counts its updates itself."""

    def __init__(self, name: str, part: slice, device: str, target_rate: float | None) -> None:
        """With a `target_rate` it has a target, which follows each update by that share."""
        roles = [*VECTORS, *([] if target_rate is None else [TARGET])]
        self._target_rate = target_rate
        self.part = part
        self.device = device
        with tf.device(device):
            self.vectors = {
                role: resources.variable(f"{name}/{role}", tf.float32, [part.stop - part.start])
                for role in roles
            }
            self.updates = resources.variable(f"{name}/updates", tf.float64, [1])

    def update(
        self, settings: OptimizerSettings, gradient: Tensor, rate: Tensor, version: Tensor
    ) -> Any:
        """Apply a gradient that was computed after `version` updates, or with None just now."""
        with tf.control_dependencies([gradient]):
            counted = resources.add(self.updates, tf.ones([1], tf.float64))
        with tf.control_dependencies([counted]):
            number = resources.read(self.updates)[0]
        if version is not None:
            rate *= staleness_factor(number - 1 - version, settings.staleness_tolerance)
        rate, number = tf.cast(rate, tf.float32), tf.cast(number, tf.float32)
        applied = apply_gradient(settings, self.vectors, gradient, rate, number)
        return self._follow(applied, self._target_rate)

    def merge(
        self, settings: OptimizerSettings, change: list[Tensor], count: Tensor, version: Tensor
    ) -> Any:
        """Add the `change_of` that `count` updates have made, which began after `version`."""
        with tf.control_dependencies(change):
            counted = resources.add(self.updates, tf.reshape(count, [1]))
        with tf.control_dependencies([counted]):
            missed = resources.read(self.updates)[0] - count - version
            before = [resources.read(self.vectors[role]) for role in VECTORS[1:]]
        factor = tf.cast(staleness_factor(missed / count, settings.staleness_tolerance), tf.float32)
        count = tf.cast(count, tf.float32)
        moments = zip(VECTORS[1:], decays_of(settings), before, change[1:], strict=True)
        done = [resources.assign(self.vectors[k], d**count * x + new) for k, d, x, new in moments]
        applied = tf.group(resources.add(self.vectors["weights"], factor * change[0]), *done)
        return self._follow(applied, 1 - (1 - (self._target_rate or 0.0)) ** count)

    def _follow(self, applied: Any, share: Tensor) -> Any:
        if not self._target_rate:
            return applied
        with tf.control_dependencies([applied]):
            gap = resources.read(self.vectors["weights"]) - resources.read(self.vectors[TARGET])
        return resources.add(self.vectors[TARGET], share * gap)


def decays_of(settings: OptimizerSettings) -> tuple[float, float]:
    """The share of each moment that an update keeps. That of a custom optimizer is unknown."""
    return (0.0, 0.0) if imports.is_path(settings.name) else (settings.beta1, settings.beta2)


def change_of(
    settings: OptimizerSettings, before: Named, after: Named, count: int
) -> list[np.ndarray]:
    """What `count` updates have added to each of the `VECTORS`, beside what they have kept of it.

    Added to a later state, this gives the moments that the same gradients would have given there.
    """
    kept = [1.0, *(decay**count for decay in decays_of(settings))]
    change = [after[role] - share * before[role] for role, share in zip(VECTORS, kept, strict=True)]
    if kept[2]:
        change[2].clip(0, out=change[2])  # Rounding must not make a mean square negative.
    return change


def staleness_factor(staleness: Tensor, tolerance: float | None) -> Tensor:
    """On the step size: 1/τ for a gradient τ updates old (Zhang et al. 2016), past a tolerance.

    However many workers there are, the steps that a gradient has missed then add up to about
    `tolerance` full ones at most.
    """
    return 1.0 if tolerance is None else tolerance / tf.maximum(staleness, tolerance)


def apply_gradient(
    settings: OptimizerSettings,
    variables: dict[str, Tensor],
    gradient: Tensor,
    learning_rate: Tensor,
    count: Tensor,
) -> Any:
    """The operation that makes update number `count`, counted from 1."""
    if imports.is_path(settings.name):
        return _apply_custom(settings, variables, gradient, learning_rate, count)
    common = {"var": variables["weights"], "grad": gradient}
    if settings.name == "adam":
        return tf.raw_ops.ResourceApplyAdam(
            lr=learning_rate,
            m=variables["first_moment"],
            v=variables["second_moment"],
            beta1_power=tf.pow(settings.beta1, count),
            beta2_power=tf.pow(settings.beta2, count),
            beta1=settings.beta1,
            beta2=settings.beta2,
            epsilon=settings.epsilon,
            use_locking=True,
            **common,
        )
    return tf.raw_ops.ResourceApplyRMSProp(
        # The mean square starts at 0, so without Adam's correction the first steps are huge.
        lr=learning_rate * tf.sqrt(1 - tf.pow(settings.beta2, count)),
        mom=variables["first_moment"],
        ms=variables["second_moment"],
        rho=settings.beta2,
        momentum=settings.beta1,
        epsilon=settings.epsilon**2,  # This operation adds it under the root.
        use_locking=True,
        **common,
    )


def _apply_custom(
    settings: OptimizerSettings,
    variables: dict[str, Tensor],
    gradient: Tensor,
    learning_rate: Tensor,
    count: Tensor,
) -> Any:
    """The user's function gives a change, not new weights, so pushes that overlap all count."""
    name, handles = settings.name, [variables[role] for role in VECTORS]
    rule = imports.load(name)
    if isinstance(rule, type):
        raise InputError(
            f"{name} is a class, but an optimizer's state lives on the parameter server. Give a "
            "function of (gradient, weights, first, second, learning_rate, count)."
        )
    with tf.control_dependencies([gradient]):
        given = [gradient, *map(resources.read, handles), learning_rate, count]
    results = rule(
        *given, **imports.arguments(rule, name, settings.kwargs, "optimizer.kwargs", len(given))
    )
    if not (isinstance(results, tuple | list) and len(results) == len(handles)):
        raise InputError(f"{name} should return (change of the weights, first, second).")
    shape = handles[0].op.get_attr("shape").dim[0].size
    with tf.control_dependencies(given[1:4]):
        change, *moments = (tf.broadcast_to(tf.cast(x, tf.float32), [shape]) for x in results)
    stored = [resources.assign(*pair) for pair in zip(handles[1:], moments, strict=True)]
    return tf.group(resources.add(handles[0], change), *stored)


class LocalOptimizer:
    """A learner's own optimizer. It does a server's arithmetic beside the networks."""

    def __init__(self, policies: PolicySet, networks: LocalNetworks) -> None:
        self._settings = policies.settings.optimizer
        self._targets = policies.targets
        self._networks = networks
        self._reader, self._writer = cache(self._bind_reader), cache(self._bind_writer)
        with networks.session.graph.as_default():
            self._shards = {
                group: Shard(
                    group, slice(0, layout.size), networks.device, self._targets.get(group)
                )
                for group, layout in networks.layouts.items()
            }

    def apply(self, group: str, gradient: Tensor, rate: Tensor) -> list[Any]:
        """The operations of one update, which end with the networks holding its result."""
        shard = self._shards[group]
        with tf.control_dependencies([shard.update(self._settings, gradient, rate, None)]):
            roles = ["weights", TARGET] if self._targets.get(group) else ["weights"]
            return [
                assignment
                for role in roles
                for assignment in self._networks.assignments(
                    group, resources.read(shard.vectors[role]), target=role == TARGET
                )
            ]

    def load(self, group: str, state: GroupState) -> None:
        vectors = state.vectors
        self._writer(group, *vectors)(np.array([state.updates], np.float64), *vectors.values())

    def read(self, group: str, roles: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """By default every vector."""
        roles = self._shards[group].vectors if roles is None else roles
        return dict(zip(roles, self._reader(group, *roles)(), strict=True)) if roles else {}

    def sync_targets(self) -> None:
        for group in self._targets:
            updates, weights = self._reader(group, "updates", "weights")()
            self._writer(group, TARGET)(updates, weights)

    def _bind_reader(self, group: str, *roles: str) -> Call:
        shard, session = self._shards[group], self._networks.session
        with session.graph.as_default():
            handles = {"updates": shard.updates, **shard.vectors}
            return bind(session, [], [resources.read(handles[role]) for role in roles])

    def _bind_writer(self, group: str, *roles: str) -> Call:
        shard, networks = self._shards[group], self._networks
        with networks.session.graph.as_default(), tf.device(networks.device):
            count = resources.placeholder(tf.float64)
            fed = {role: resources.placeholder(tf.float32, [shard.part.stop]) for role in roles}
            # An update works in place, and a tensor that is fed may be the caller's own array.
            copies = {role: tf.raw_ops.DeepCopy(x=x) for role, x in fed.items()}
            done = [resources.assign(shard.vectors[role], x) for role, x in copies.items()]
            for role in fed.keys() & {"weights", TARGET}:
                done += networks.assignments(group, fed[role], target=role == TARGET)
            done.append(resources.assign(shard.updates, count))
            return bind(networks.session, [count, *fed.values()], [], done)
