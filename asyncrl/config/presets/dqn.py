"""The settings of DQN, and of Ape-X (Horgan et al. 2018), which is DQN with other ones."""

from dataclasses import replace

from pydantic import model_validator

from asyncrl.config.presets.preset import ATARI, Preset, TransitionSettings
from asyncrl.config.settings import Fraction, Integer, Real, check_ends, setting


class DQNSettings(TransitionSettings):
    double: bool = setting(True, "the online network picks the action that the target values")
    dueling: bool = setting(True, "separate value and advantage heads")
    target_sync_steps: Integer = setting(1000, "steps between copies to the target network", ge=1)
    epsilon_start: Fraction = setting(1.0, "every worker's ε at the start")
    epsilon_end: Fraction = setting(0.01, "the first worker's final ε")
    epsilon_spread: Fraction = setting(0.2, "the last worker's final ε is this much nearer to 1")
    epsilon_decay: Real = setting(0.2, "share of the budget over which ε falls", gt=0, le=1)
    burn_in: Integer = setting(8, "--lstm: replayed steps that only warm the memory up", ge=0)
    evaluation_epsilon: Fraction = setting(0.0, "the evaluator's default ε")

    @model_validator(mode="after")
    def _schedule_fits(self) -> "DQNSettings":
        for end in (self.epsilon_end, self.epsilon_end + self.epsilon_spread):
            check_ends(self.exploration_schedule, self.epsilon_start, end, "ε")
        return self


DQN = Preset(
    implementation="asyncrl.algorithms.dqn:DQN",
    settings=DQNSettings,
    with_memory="asyncrl.algorithms.r2d2:RecurrentDQN",
    actions=("discrete", "branched"),
    replays=("uniform", "prioritized", "none"),
    topologies=("workers", "central"),
    layers={
        "vector": {
            "envs": 16,
            "steps": 300_000,
            "best_episodes": 20,
            "algo": {"rollout_length": 16, "n_step": 12},
            "network": {"activation": "relu"},
            "optimizer": {"max_grad_norm": 10.0},
        },
        # Each step is used once, so values must travel further in each update, as in the paper.
        "no replay": {
            "algo": {"rollout_length": 16, "n_step": 16, "target_sync_steps": 250},
            "network": {"activation": "tanh"},
            "optimizer": {"learning_rate": 4e-3},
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
    },
)

# The paper's ladder is 0.4 to the powers from 1 to 8.
_LADDER = {"epsilon_end": 0.4, "epsilon_spread": 0.0, "ladder": round(0.4**-7)}

APEX = replace(
    DQN,
    replays=("prioritized",),
    topologies=("central",),
    why_one_topology="its replay is the learner's; dqn has one in each worker",
    why_no_memory="its actors give single transitions their priorities. For much the same, use "
    "dqn with --topology central --replay prioritized",
    layers={
        "vector": {
            **DQN.layers["vector"],
            "algo": {"rollout_length": 16, "n_step": 5, **_LADDER},
            "replay": {"actor_priorities": True},
        },
        "pixels": {
            **DQN.layers["pixels"],
            "algo": {"n_step": 8, "target_sync_steps": 4000, "epsilon_decay": 0.1, **_LADDER},
            "optimizer": {**DQN.layers["pixels"]["optimizer"], "learning_rate": 4e-4, "beta1": 0.9},
            "replay": {**DQN.layers["pixels"]["replay"], "actor_priorities": True},
        },
        "atari": DQN.layers["atari"],
        "noisy": DQN.layers["noisy"],
    },
)
