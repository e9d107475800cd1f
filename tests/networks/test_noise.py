import numpy as np
import pytest

import asyncrl
from tests.support.in_process import RAW, TOYS, Rig

LINEAR = f"env={TOYS}:Counter {RAW} network.hidden=[] algo=dqn algo.dueling=false"
ZERO_AND_ONE = {"observation": np.float32([[0], [1]])}


def draws(rig, seeds, target=False):
    model = (rig.networks.targets if target else rig.networks.online)["main"]
    q = rig.networks.trace(lambda x: rig.algorithm.apply(model, x))
    return np.array([rig.networks.set_noise(seed) or q(ZERO_AND_ONE)["q"] for seed in seeds])


@pytest.mark.parametrize(
    ("kind", "sigma", "variances", "rank_one"),
    # sign(x) √|x| has a variance of √(2 / π), and a product of two has its square.
    [("independent", 0.017, (1, 1), False), ("factorised", 0.5, (0.798, 0.637), True)],
)
def test_the_noise_is_that_of_the_paper(kind, sigma, variances, rank_one):
    rig = Rig(f"{LINEAR} network.noisy={kind}")
    assert rig.weights()["q/kernel_sigma"] == pytest.approx(sigma)
    rig.set_weights({"q/bias": 5, "q/bias_sigma": 1, "q/kernel_sigma": 1})
    q = draws(rig, range(4000))
    bias, kernel = q[:, 0] - 5, q[:, 1] - q[:, 0]
    assert (bias.var(), kernel.var()) == pytest.approx(variances, rel=0.05)
    crossed = bias[:, 0] * kernel[:, 1] - bias[:, 1] * kernel[:, 0]
    assert np.allclose(crossed, 0, atol=1e-4) == rank_one


def test_a_seed_repeats_the_noise_a_target_has_its_own_and_evaluation_has_none():
    rig = Rig(f"{LINEAR} network.noisy=factorised")
    rig.set_weights({"q/bias": 5, "q/bias_sigma": 1})
    first, other, again, none = draws(rig, [1, 2, 1, None])
    assert np.array_equal(first, again) and (first != other).all() and (none == 5).all()
    assert (draws(rig, [1], target=True) != first).all()
    assert rig.algorithm.behaviour(0.0, 0).epsilon == 0


def test_a_learner_sees_a_new_rollout_through_the_noise_that_acted():
    """V-trace would scale the error of 1 down by any ratio below 1."""
    rig = Rig(
        f"env={TOYS}:Counter network.hidden=[] algo=impala network.noisy=independent steps=256 "
        "env.kwargs.length=1 env.reward_scale=1 algo.rho_clip=100"
    )
    rig.set_weights({"logits/bias_sigma": 3})
    assert rig.statistics()["value_loss"] == pytest.approx(1)


@pytest.mark.parametrize("seed", [0, 1])
def test_noise_alone_explores_enough_to_learn(tmp_path, seed):
    rig = Rig(
        f"env={TOYS}:Homing env.kwargs.discrete=true algo=dqn network.noisy=factorised steps=8k "
        f"env.reward_scale=1 replay.warmup=500 replay.batch_size=64 seed={seed}"
    )
    rig.train()
    result = asyncrl.evaluate(rig.save(tmp_path / "model.h5"), trust=True)
    assert result.mean >= -0.6  # Idle or random play: -1.
