"""Whole trainings of one worker, on problems whose answers are known."""

import numpy as np
import pytest

from tests.support.in_process import TOYS, Rig

TREADMILL = "env.reward_scale=1 algo.gamma=0.5 env.kwargs.length=1 env.kwargs.truncate=true"
SOFT = "algo.target_rate=0.05 replay.warmup=100 replay.ratio=4 replay.batch_size=32"
SOFT += " network.hidden=[32,32]"


@pytest.mark.parametrize(
    "algo",
    [
        "a3c",
        "a3c optimizer=rmsprop",
        "dqn replay=none algo.target_sync_steps=100",
        "apex algo.target_sync_steps=100 replay.warmup=100",
        f"td3 {SOFT}",
        f"ddpg topology=workers {SOFT}",
    ],
)
@pytest.mark.parametrize(("terminate", "value"), [("false", 2), ("true", 1)])
def test_a_time_limit_does_not_end_the_value(algo, terminate, value):
    """It takes a target network that follows, however it does and wherever it is."""
    actions = [np.zeros((1, 1), np.float32)] if SOFT in algo else []
    rig = Rig(
        f"env={TOYS}:{'Smooth' * len(actions)}Treadmill {TREADMILL} algo={algo} "
        f"env.kwargs.terminate={terminate} envs_per_worker=4 algo.rollout_length=4 steps=5k"
    )
    rig.train()
    outputs = rig.outputs({"observation": np.ones((1, 1), np.float32)}, *actions)
    assert outputs.get("value", outputs.get("q")).max() == pytest.approx(value, abs=0.05)


OFF_POLICY = (
    "network.hidden=[64,64] steps=8k replay.warmup=500 replay.ratio=16 replay.batch_size=64"
)


@pytest.mark.parametrize(
    "algo",
    [
        "a3c algo.rollout_length=4 steps=60k",
        "impala algo.rollout_length=4 steps=60k",
        "ppo algo.rollout_length=16 algo.batch_size=512 algo.epochs=4 steps=40k",
        f"sac {OFF_POLICY} algo.temperature=0.02",
        f"td3 {OFF_POLICY} replay=prioritized replay.actor_priorities=true",
    ],
)
def test_a_continuous_policy_finds_three_targets_within_their_own_bounds(algo):
    rig = Rig(f"env={TOYS}:Aim algo={algo}")
    rig.train()
    outputs = rig.outputs({"observation": np.array([8])}, group=rig.algorithm.policy_group)
    mean = outputs["mean"] if "mean" in outputs else np.tanh(outputs["unsquashed_mean"])
    assert rig.spaces.actions.for_env(mean)[0] == pytest.approx([12, 0.5, -2], abs=0.4)
