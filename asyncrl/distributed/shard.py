"""One parameter server's slice of an optimizer group, as operations on that server."""

from typing import Any

from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed import remote
from asyncrl.distributed.optimizers import apply_gradient, staleness_factor
from asyncrl.distributed.state import TARGET, VECTORS


class Shard:
    """It counts its own updates, so that a push needs no word between the servers."""

    def __init__(self, name: str, part: slice, device: str, target_rate: float | None) -> None:
        """With a `target_rate` it has a target, which follows each update by that share."""
        roles = [*VECTORS, *([] if target_rate is None else [TARGET])]
        self._target_rate = target_rate
        self.part = part
        self.device = device
        with tf.device(device):
            self.vectors = {
                role: remote.variable(f"{name}/{role}", tf.float32, [part.stop - part.start])
                for role in roles
            }
            self.updates = remote.variable(f"{name}/updates", tf.float64, [1])

    def update(
        self, settings: OptimizerSettings, gradient: Tensor, rate: Tensor, version: Tensor
    ) -> Any:
        """Apply a gradient that was computed after `version` updates, or with None just now."""
        with tf.control_dependencies([gradient]):
            counted = remote.add(self.updates, tf.ones([1], tf.float64))
        with tf.control_dependencies([counted]):
            number = remote.read(self.updates)[0]
        if version is not None:
            rate *= staleness_factor(number - 1 - version, settings.staleness_tolerance)
        rate, number = tf.cast(rate, tf.float32), tf.cast(number, tf.float32)
        applied = apply_gradient(settings, self.vectors, gradient, rate, number)
        if not self._target_rate:
            return applied
        with tf.control_dependencies([applied]):
            gap = remote.read(self.vectors["weights"]) - remote.read(self.vectors[TARGET])
        return remote.add(self.vectors[TARGET], self._target_rate * gap)
