"""The learning loop: trajectories in, clipped and finite gradients out."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from asyncrl.algorithms.base import Algorithm
from asyncrl.backend.framework import Tensor, tf
from asyncrl.errors import RunError
from asyncrl.networks.local import LocalNetworks, variables_of
from asyncrl.rl.trajectory import Trajectory
from asyncrl.training.experience import Experience


class Learner:
    def __init__(
        self, algorithm: Algorithm, networks: LocalNetworks, experience: Experience
    ) -> None:
        self._algorithm = algorithm
        self._networks = networks
        self._experience = experience
        self._differentiate = {
            group: networks.trace(partial(self._graph, group)) for group in networks.online
        }
        self.statistics: dict[str, np.ndarray] = {}
        """Scalars from the latest update."""

    def gradients(
        self, trajectory: Trajectory, progress: float
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Each group and flat gradient that is due, from the weights as they are when asked."""
        for batch in self._experience.batches(trajectory, progress):
            for group, data in self._algorithm.updates(batch):
                results = self._differentiate[group](data)
                if not np.isfinite(results["gradient_norm"]):
                    raise RunError(
                        "a gradient is NaN or infinite, and was not applied. Lower "
                        "optimizer.learning_rate or env.reward_scale, or scale the observations."
                    )
                if "priorities" in results:
                    self._experience.set_priorities(results.pop("priorities"))
                gradient = results.pop("gradient")
                self.statistics |= results
                yield group, gradient

    def _graph(self, group: str, batch: Any) -> dict[str, Tensor]:
        networks = self._networks
        loss = self._algorithm.loss(group, networks.online, networks.targets, batch)
        variables = variables_of(networks.online[group])
        parts = tf.gradients(loss.value, variables, unconnected_gradients="zero")
        gradient = tf.concat([tf.reshape(part, [-1]) for part in parts], axis=0)
        norm = tf.sqrt(2 * tf.nn.l2_loss(gradient))
        limit = self._algorithm.settings.optimizer.max_grad_norm
        if limit is not None:
            gradient *= limit / tf.maximum(norm, limit)
        results = {"gradient": gradient, "gradient_norm": norm, **loss.statistics}
        return results if loss.priorities is None else {**results, "priorities": loss.priorities}
