"""Optimizer steps as single fused operations on flat vectors."""

from typing import Any

from asyncrl import imports
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed import remote
from asyncrl.distributed.state import VECTORS
from asyncrl.errors import InputError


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
        return _apply_own(settings, variables, gradient, learning_rate, count)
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


def _apply_own(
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
        given = [gradient, *map(remote.read, handles), learning_rate, count]
    results = rule(
        *given, **imports.arguments(rule, name, settings.kwargs, "optimizer.kwargs", len(given))
    )
    if not (isinstance(results, tuple | list) and len(results) == len(handles)):
        raise InputError(f"{name} should return (change of the weights, first, second).")
    shape = handles[0].op.get_attr("shape").dim[0].size
    with tf.control_dependencies(given[1:4]):
        change, *moments = (tf.broadcast_to(tf.cast(x, tf.float32), [shape]) for x in results)
    stored = [remote.assign(*pair) for pair in zip(handles[1:], moments, strict=True)]
    return tf.group(remote.add(handles[0], change), *stored)
