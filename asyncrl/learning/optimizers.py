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
        if not self._target_rate:
            return applied
        with tf.control_dependencies([applied]):
            gap = resources.read(self.vectors["weights"]) - resources.read(self.vectors[TARGET])
        return resources.add(self.vectors[TARGET], self._target_rate * gap)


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
    """The central learner's optimizer. It does a server's arithmetic beside the networks."""

    def __init__(self, policies: PolicySet, networks: LocalNetworks) -> None:
        self._settings = policies.settings.optimizer
        self._targets = policies.targets
        self._networks = networks
        self._bound = cache(self._bind)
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
        self._bound(group, "updates", True)(np.array([state.updates], np.float64))
        for role, vector in state.vectors.items():
            self._write(group, role, vector)

    def read(self, group: str, roles: Collection[str] | None = None) -> dict[str, np.ndarray]:
        """By default every vector."""
        roles = self._shards[group].vectors if roles is None else roles
        return {role: self._bound(group, role, False)()[0] for role in roles}

    def sync_targets(self) -> None:
        for group in self._targets:
            self._write(group, TARGET, self.read(group, ["weights"])["weights"])

    def _write(self, group: str, role: str, vector: np.ndarray) -> None:
        self._bound(group, role, True)(vector)
        if role in ("weights", TARGET):
            self._networks.load(group, vector, target=role == TARGET)

    def _bind(self, group: str, role: str, writing: bool) -> Call:
        shard, session = self._shards[group], self._networks.session
        handle = shard.updates if role == "updates" else shard.vectors[role]
        with session.graph.as_default():
            if not writing:
                return bind(session, [], [resources.read(handle)])
            value = resources.placeholder(handle.op.get_attr("dtype"))
            return bind(session, [value], [], [resources.assign(handle, value)])
