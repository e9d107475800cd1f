import pytest

from asyncrl.learning.budget import Budget
from asyncrl.rl.exploration import anneal
from tests.support.in_process import Rig


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ("linear", [16, 12.25, 8.5, 1, 1]),
        ("exponential", [16, 8, 4, 1, 1]),
        ("stepwise", [16, 16, 8.5, 1, 1]),
        ("constant", [16] * 5),
    ],
)
def test_shapes(shape, values):
    assert [anneal(16, 1, at, shape, stages=3) for at in (0, 0.25, 0.5, 1, 2)] == values


def test_a_late_schedule_changes_only_in_the_last_quarter():
    assert [anneal(16, 1, at, "late") for at in (0, 0.5, 0.75, 0.875, 1, 2)] == [
        16,
        16,
        16,
        8.5,
        1,
        1,
    ]


@pytest.mark.parametrize("algo", ["a3c", "ppo"])
def test_on_atari_a_machine_of_half_the_speed_has_the_same_rate_at_the_same_step(algo):
    algorithm = Rig(f"env=Pong algo={algo} max_time=1h").algorithm
    budget = Budget(algorithm.settings)
    fast, slow, last = (
        algorithm.learning_rate("main", budget.progress(2_000_000, seconds))
        for seconds in (1200, 2400, 3600)
    )
    assert fast == slow == pytest.approx(20 * last)


def test_each_network_has_its_rate_and_all_follow_the_schedule():
    algorithm = Rig(
        "env=Pendulum algo=td3 optimizer.learning_rate=2 algo.actor_learning_rate=0.5 "
        "optimizer.schedule=exponential optimizer.final_fraction=0.25 "
        "algo.exploration_schedule=stepwise schedule_stages=2 algo.noise_start=3 algo.noise_end=1"
    ).algorithm
    assert [algorithm.learning_rate(group, 0.5) for group in ("actor", "critic")] == [0.25, 1]
    assert [algorithm.behaviour(at, 0).noise for at in (0.49, 0.5)] == [3, 1]


def test_a_constant_epsilon_is_each_actors_own_rung():
    algorithm = Rig("env=CartPole algo=apex workers=2 algo.exploration_schedule=constant").algorithm
    assert [algorithm.behaviour(0, worker).epsilon for worker in (0, 1)] == [0.4 / 610, 0.4]
