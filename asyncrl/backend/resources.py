"""Variables that sessions share by name. Their handles work on a server or in a local session."""

from collections.abc import Sequence
from typing import Any

from asyncrl.backend.framework import Tensor, tf


def variable(name: str, dtype: Any, shape: Sequence[int | None]) -> Tensor:
    return tf.raw_ops.VarHandleOp(dtype=dtype, shape=shape, shared_name=name)


def placeholder(dtype: Any, shape: Sequence[int | None] | None = None) -> Tensor:
    return tf.compat.v1.placeholder(dtype, shape)


def read(handle: Tensor) -> Tensor:
    with tf.device(handle.device):
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=handle.op.get_attr("dtype"))


def assign(handle: Tensor, value: Tensor) -> Any:
    with tf.device(handle.device):
        return tf.raw_ops.AssignVariableOp(resource=handle, value=value)


def add(handle: Tensor, value: Tensor) -> Any:
    with tf.device(handle.device):
        return tf.raw_ops.AssignAddVariableOp(resource=handle, value=value)
