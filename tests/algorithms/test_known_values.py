"""Whole trainings of one worker, on problems whose answers are known."""

import numpy as np
import pytest

from tests.support.in_process import TOYS, Rig

TREADMILL = f"env={TOYS}:Treadmill env.reward_scale=1 algo.gamma=0.5 env.kwargs.length=1"


@pytest.mark.parametrize(
    "algo",
    [
        "algo=a3c",
        "algo=a3c optimizer=rmsprop",
        "algo=dqn replay=none algo.target_sync_steps=100",
        "algo=dqn replay=prioritized algo.target_sync_steps=100 replay.warmup=100",
    ],
)
@pytest.mark.parametrize(("terminate", "value"), [("false", 2), ("true", 1)])
def test_a_time_limit_does_not_end_the_value(algo, terminate, value):
    rig = Rig(
        f"{TREADMILL} {algo} env.kwargs.truncate=true env.kwargs.terminate={terminate} "
        "envs_per_worker=4 algo.rollout_length=4 steps=5k"
    )
    rig.train()
    outputs = rig.outputs({"observation": np.ones((1, 1), np.float32)})
    assert outputs.get("value", outputs.get("q")).max() == pytest.approx(value, abs=0.05)


def test_a_gaussian_policy_finds_three_targets_within_their_own_bounds():
    rig = Rig(f"env={TOYS}:Aim env.reward_scale=1 algo.rollout_length=4 steps=60k")
    rig.train()
    mean = rig.outputs({"observation": np.array([8])})["mean"]
    assert rig.problem.spaces.to_env_actions(mean)[0] == pytest.approx([12, 0.5, -2], abs=0.4)
