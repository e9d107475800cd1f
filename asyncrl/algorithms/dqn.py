"""Asynchronous n-step Q-learning (Mnih et al. 2016).

It has double Q-learning (van Hasselt et al. 2016) and a dueling head (Wang et al. 2016). With an
LSTM it learns from sequences, after a burn-in from a stored state (Kapturowski et al. 2019).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import model_validator

from asyncrl.algorithms.base import MAIN, Algorithm, Loss, q_statistics
from asyncrl.backend.framework import Tensor, tf
from asyncrl.config.presets import ATARI, HINDSIGHT, Preset, TransitionSettings
from asyncrl.config.settings import Fraction, Integer, Real, check_ends, setting
from asyncrl.networks.local import Models
from asyncrl.rl import returns
from asyncrl.rl.distributions import categorical_kind, pick
from asyncrl.rl.exploration import Behaviour, final_epsilon, ladder_share
from asyncrl.rl.trajectory import Named, Trajectory, Transitions
from asyncrl.rl.weighting import sequence_priorities, step_weights, weighted_mean


class DQNSettings(TransitionSettings):
    double: bool = True
    """Use double Q-learning, in which the online network picks the action to bootstrap from."""
    dueling: bool = True
    """Use a dueling network, with separate outputs for the value and the advantages."""
    target_sync_steps: Integer = setting(1000, ge=1)
    """The number of steps between two copies of the weights to the target network."""
    epsilon_start: Fraction = 1.0
    """Every worker's ε, the chance of a random action, at the start of the run."""
    epsilon_end: Fraction = 0.01
    """The first worker's final ε."""
    epsilon_spread: Fraction = 0.2
    """The last worker's final ε lies this fraction of the way from epsilon_end to 1."""
    epsilon_decay: Real = setting(0.2, gt=0, le=1)
    """The fraction of the run over which ε falls."""
    burn_in: Integer = setting(8, ge=0)
    """With an LSTM, the number of steps that only update its state before a replayed sequence."""
    evaluation_epsilon: Fraction = 0.0
    """The ε with which the trained agent is evaluated by default."""

    @model_validator(mode="after")
    def _schedule_fits(self) -> "DQNSettings":
        for end in (self.epsilon_end, self.epsilon_end + self.epsilon_spread):
            check_ends(self.exploration_schedule, self.epsilon_start, end, "ε")
        return self


class DQN(Algorithm):
    algo: DQNSettings
    like = "dqn"

    @property
    def targets(self) -> dict[str, float]:
        return {MAIN: 0.0}

    @property
    def target_sync_steps(self) -> int:
        return self.algo.target_sync_steps

    def build(self) -> Models:
        spec = self.network_spec()
        q = spec.q_head(spec.torso("torso"), self.algo.dueling)
        return {MAIN: spec.model({"q": spec.legal_options(q)})}

    def policy(self, online: Models, observations: Named, state: Named) -> Named:
        outputs = self.apply(online[MAIN], observations, state=state)
        return {categorical_kind(self.spaces.actions.branched).keys[0]: outputs.pop("q"), **outputs}

    def value(self, online: Models, observations: Named, state: Named) -> Tensor:
        q = self.apply(online[MAIN], observations, state=state)["q"]
        return self.value_of(q, tf.argmax(q, axis=-1))

    def behaviour(self, progress: float, worker: int) -> Behaviour:
        algo, workers = self.algo, self.settings.workers
        end = final_epsilon(algo.epsilon_end, algo.epsilon_spread, worker, workers)
        end *= ladder_share(algo.ladder, worker, workers)
        shape, progress = algo.exploration_schedule, progress / algo.epsilon_decay
        start = end if shape == "constant" else algo.epsilon_start  # The ladder is in the end.
        return Behaviour("greedy", self.scheduled(shape, start, end, progress))

    def evaluation_behaviours(self) -> list[Behaviour]:
        return [Behaviour("greedy", self.algo.evaluation_epsilon)]

    def loss(self, group: str, online: Models, targets: Models, batch: Any) -> Loss:
        is_sequences = isinstance(batch, Trajectory)
        estimate = self._sequence_targets if is_sequences else self._transition_targets
        q, wanted, weights = estimate(online, targets, batch)
        errors = tf.stop_gradient(wanted) - q
        loss = weighted_mean(huber(errors), weights)
        priorities = sequence_priorities(errors, weights > 0) if is_sequences else tf.abs(errors)
        return Loss(loss, q_statistics(loss, q, errors, weights), priorities)

    def value_of(self, q: Tensor, actions: Tensor) -> Tensor:
        """Several choices are worth the mean of their values, so each is maximized separately."""
        values = pick(q, actions)
        return tf.reduce_mean(values, axis=-1) if self.spaces.actions.branched else values

    def _transition_targets(self, online: Models, targets: Models, batch: Transitions) -> Any:
        """The Q-values of the actions that were taken, their targets and their weights."""
        q = self.apply(online[MAIN], batch.observations)["q"]
        following = partial(self.apply, observations=batch.next_observations, for_targets=True)
        values = self._state_values(following, online[MAIN], targets[MAIN])
        return (
            self.value_of(q, batch.actions),
            batch.returns + batch.discounts * values,
            batch.weights,
        )

    def _sequence_targets(self, online: Models, targets: Models, batch: Trajectory) -> Any:
        """The same three, for the steps after the burn-in."""
        both = [(models, self.unroll(models, batch)) for models in (online, targets)]
        values = self._state_values(lambda x: x[1], *both)
        last = self._state_values(lambda x: self.bootstrap_outputs(x[0], batch, x[1]), *both)
        outcomes = returns.outcomes_of(batch, values, last)
        wanted = returns.n_step_targets(outcomes, self.algo.gamma, self.algo.n_step)
        q = self.value_of(both[0][1]["q"], batch.actions)
        return [x[self.settings.burn_in :] for x in (q, wanted, step_weights(batch))]

    def _state_values(self, outputs_of: Callable[[Any], Named], online: Any, target: Any) -> Tensor:
        """The target network's value of the best action. Double Q-learning picks that online."""
        q = outputs_of(target)["q"]
        judge = outputs_of(online)["q"] if self.algo.double and target is not online else q
        return self.value_of(q, tf.argmax(judge, axis=-1))


def huber(errors: Tensor) -> Tensor:
    """Half the square up to 1, then linear: the error clipping of Mnih et al. 2015."""
    size = tf.abs(errors)
    inner = tf.minimum(size, 1.0)
    return 0.5 * tf.square(inner) + size - inner


PRESET = Preset(
    algorithm=DQN,
    settings=DQNSettings,
    actions=("discrete", "branched"),
    replays=("uniform", "prioritized", "none"),
    topologies=("central", "workers"),
    layers={
        # An agent whose replay has lost its early failures unlearns how to avoid them.
        "vector": {
            "envs": 16,
            "steps": 300_000,
            "best_episodes": 20,
            "queue_size": 8,
            "algo": {"rollout_length": 16, "n_step": 12},
            "network": {"activation": "relu", "layer_norm": True},
            "optimizer": {"beta1": 0.9, "max_grad_norm": 10.0},
            "replay": {"capacity": 1_000_000},
        },
        # Each step is used once, so values must travel further in each update, as in the paper.
        "no replay": {
            "topology": "workers",
            "algo": {"rollout_length": 16, "n_step": 16, "target_sync_steps": 250},
            "network": {"activation": "tanh", "layer_norm": False},
            "optimizer": {"learning_rate": 4e-3, "beta1": 0.0},
        },
        "pixels": {
            "envs": 32,
            "steps": 10_000_000,
            "algo": {"rollout_length": 8, "target_sync_steps": 8000, "epsilon_decay": 0.1},
            "network": {"name": "small-cnn", "activation": "relu"},
            "optimizer": {"learning_rate": 2.5e-4, "final_fraction": 0.2, "max_grad_norm": 10.0},
            "replay": {"capacity": 200_000, "warmup": 20_000, "batch_size": 64, "ratio": 4.0},
        },
        "memory": {"algo": {"rollout_length": 16, "n_step": 5}, "replay": {"batch_size": 256}},
        # A purely greedy agent may never press FIRE, and then the game never goes on.
        "atari": {**ATARI, "algo": {**ATARI["algo"], "evaluation_epsilon": 0.01}},
        "noisy": {"algo": {"epsilon_start": 0.0, "epsilon_end": 0.0, "epsilon_spread": 0.0}},
        "hindsight": HINDSIGHT,
    },
)

# Ape-X (Horgan et al. 2018) is DQN with other settings. Its ε is 0.4 to the powers from 1 to 8.
_LADDER = {"epsilon_end": 0.4, "epsilon_spread": 0.0, "ladder": round(0.4**-7)}

APEX_PRESET = replace(
    PRESET,
    replays=("prioritized",),
    topologies=("central",),
    why_one_topology="its replay is in the learner. For a replay in each worker, use dqn",
    why_no_memory="its actors compute priorities for single transitions. Instead, use "
    "dqn with --topology central --replay prioritized",
    layers={
        "vector": {
            **PRESET.layers["vector"],
            "algo": {"rollout_length": 16, "n_step": 5, **_LADDER},
            "replay": {**PRESET.layers["vector"]["replay"], "actor_priorities": True},
        },
        "pixels": {
            **PRESET.layers["pixels"],
            "algo": {"n_step": 8, "target_sync_steps": 4000, "epsilon_decay": 0.1, **_LADDER},
            "optimizer": {
                **PRESET.layers["pixels"]["optimizer"],
                "learning_rate": 4e-4,
                "beta1": 0.9,
            },
            "replay": {**PRESET.layers["pixels"]["replay"], "actor_priorities": True},
        },
        "atari": PRESET.layers["atari"],
        "noisy": PRESET.layers["noisy"],
        "hindsight": PRESET.layers["hindsight"],
    },
)
