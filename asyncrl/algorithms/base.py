"""What the runtime asks of an algorithm. It knows no processes, sessions, files or storage."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from asyncrl.backend.framework import Model, Tensor, tf
from asyncrl.config.presets import TransitionSettings
from asyncrl.config.settings import Settings
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError, RunError
from asyncrl.networks import training
from asyncrl.networks.local import Models, memory_inputs, memory_widths
from asyncrl.rl import returns
from asyncrl.rl.exploration import Behaviour, anneal
from asyncrl.rl.noise import Held, Noise, Paired, Pink
from asyncrl.rl.trajectory import Named, Trajectory
from asyncrl.rl.weighting import explained_variance, weighted_mean

MAIN = "main"
"""The optimizer group of an algorithm that has only one."""


class Loss(NamedTuple):
    value: Tensor
    statistics: dict[str, Tensor]
    """Scalars for the metrics."""
    priorities: Tensor | None = None
    """One for each transition or sequence of the batch, for a prioritized replay."""

    def required_priorities(self) -> Tensor:
        if self.priorities is None:
            raise RunError("a prioritized replay needs the algorithm's Loss to have priorities.")
        return self.priorities


def q_statistics(loss: Tensor, q: Tensor, errors: Tensor, weights: Tensor) -> dict[str, Tensor]:
    return {
        "q_loss": loss,
        "q_mean": weighted_mean(q, tf.sign(weights)),
        "explained_variance": explained_variance(q, errors, weights),
    }


class Algorithm(ABC):
    algo: Any
    """Its own section of the settings."""
    like: str | None = None
    """For a custom subclass, the built-in algorithm whose settings and preset it takes."""
    records_policy = False
    """Whether a trajectory keeps the outputs of the policy that acted."""
    policy_group = MAIN
    """The optimizer group that `policy` needs."""
    value_group = MAIN
    """The optimizer group whose loss gives the priorities."""
    lasting_notes: tuple[str, ...] = ()
    """The notes that keep their values from the first of a batch's `rounds`."""

    def __init__(self, settings: Settings, spaces: Spaces) -> None:
        self.settings = settings
        self.spaces = spaces
        self.algo = settings.algo

    def configure(self) -> None:  # noqa: B027
        """A custom subclass takes its `algo.kwargs` here."""

    @property
    def n_step(self) -> int | None:
        """If set, a batch is `Transitions` of up to this many steps. Otherwise a `Trajectory`."""
        is_single = isinstance(self.algo, TransitionSettings) and not self.settings.network.lstm
        return self.algo.n_step if is_single else None

    @property
    def batch_columns(self) -> int | None:
        """If set, new trajectories are regrouped into batches that have this many columns."""
        return None

    @property
    def targets(self) -> dict[str, float]:
        """The groups that have a target network, and how far it follows each of their updates."""
        return {}

    @property
    def target_sync_steps(self) -> int | None:
        """If set, the target networks are copied this often."""
        return None

    @property
    def acting_groups(self) -> list[str]:
        """The optimizer groups whose weights an actor needs."""
        both = self.settings.replay.actor_priorities and self.value_group != self.policy_group
        return [self.policy_group, self.value_group] if both else [self.policy_group]

    @abstractmethod
    def build(self) -> Models:
        """New networks. Each takes a list of the observation's parts and gives a dictionary."""

    @abstractmethod
    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        """The parameters of a `Distribution`, and the next value of each array in `state`."""

    def value(self, online: Models, observations: Named, state: Named) -> Tensor:
        """What the critic expects from each observation, in the units that it has learned in."""
        raise InputError(f"{self.algo.name} does not estimate values.")

    def initial_state(self, online: Models, size: int) -> Named:
        """The recurrent state of `size` environments at an episode's start."""
        widths = memory_widths(online[self.policy_group])
        return {name: np.zeros((size, width), np.float32) for name, width in widths.items()}

    def noise(self, size: int, rng: np.random.Generator) -> Noise | None:
        """Noise that lasts from step to step, for the actions of `size` environments."""
        if not self.algo.correlated_noise:
            return None
        actions = self.spaces.actions
        if actions.continuous:
            return Pink((size, actions.amounts), rng)
        held = Held((size, 1 + len(actions.branches) * int(actions.branches.max())), rng)
        return Paired(held, Pink((size, actions.amounts), rng)) if actions.mixed else held

    @abstractmethod
    def behaviour(self, progress: float, worker: int) -> Behaviour:
        """How a worker explores when this share of the budget is spent."""

    @abstractmethod
    def evaluation_behaviours(self) -> list[Behaviour]:
        """The ways to play a trained agent, the default first."""

    @property
    def rounds(self) -> int:
        """How many times a batch is annotated and then asked for its `updates`."""
        return 1

    def annotate(self, online: Models, batch: Any) -> Named:
        """What is computed for a whole batch, before the first update of a round."""
        return {}

    def updates(
        self, batch: Any, notes: Named, rng: np.random.Generator, round_number: int
    ) -> Iterator[tuple[str, Any]]:
        """The updates that a batch and its `notes` give, in order: a group and its data."""
        yield MAIN, batch

    @abstractmethod
    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        """What one of the `updates` minimizes."""

    def adapt(self, statistics: Named) -> None:  # noqa: B027
        """Called after each batch, with the statistics of the latest updates, if there are any."""

    def first_learning_rate(self, group: str) -> float:
        return self.settings.optimizer.learning_rate

    def learning_rate(self, group: str, progress: float) -> float:
        optimizer = self.settings.optimizer
        share = self.scheduled(optimizer.schedule, 1.0, optimizer.final_fraction, progress)
        return share * self.first_learning_rate(group)

    def scheduled(self, shape: str, start: float, end: float, progress: float) -> float:
        return anneal(start, end, progress, shape, self.settings.schedule_stages)

    def network_spec(self) -> Any:
        """A new `NetworkSpec`, from which `build` makes one model."""
        from asyncrl.networks.spec import NetworkSpec  # Its layers need TensorFlow to be loaded.

        return NetworkSpec(self.spaces, self.settings)

    def apply(
        self,
        model: Model,
        observations: Named,
        *more: Tensor,
        state: Named | None = None,
        restarts: Tensor = None,
        for_targets: bool = False,
    ) -> Named:
        """A model's outputs for [N, ...] observations, and any further inputs.

        With [B, T] `restarts`, they are T steps of B sequences, time-major, that begin in `state`.
        A call that is only `for_targets` never uses Keras's training mode.
        """
        parts = [observations[name] for name in self.spaces.parts]
        inputs = [*parts, *more, *memory_inputs(state or {}, restarts)]
        return model(inputs) if for_targets else training.call(model, inputs)

    def unroll(self, models: Models, batch: Trajectory) -> Named:
        """The model's outputs at each step, as [T, B, ...]."""
        length = self.settings.burn_in + self.algo.rollout_length
        flat = {k: tf.reshape(x, [-1, *x.shape[2:]]) for k, x in batch.observations.items()}
        restarts = tf.transpose(tf.ensure_shape(batch.restarts, [length, None]))
        outputs = self.apply(models[MAIN], flat, state=batch.start_state, restarts=restarts)
        return {k: tf.reshape(x, [length, -1, *x.shape[1:]]) for k, x in outputs.items()}

    def bootstrap_outputs(self, models: Models, batch: Trajectory, outputs: Named) -> Named:
        """The outputs for the batch's `bootstrap_observations`, given the `unroll`'s `outputs`."""
        rows = tf.where(returns.bootstrap_rows(batch.truncated))
        state = {name: tf.gather_nd(outputs[name], rows) for name in batch.start_state}
        return self.apply(models[MAIN], batch.bootstrap_observations, state=state, for_targets=True)
