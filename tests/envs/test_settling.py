import pytest

from asyncrl.config.layers import to_layer
from asyncrl.envs.inspection.problem import inspect_env, settle


@pytest.mark.parametrize(
    ("env", "algo", "shape", "builds"),
    [
        ({"name": "Pong"}, "ppo", (4, 68, 68), 2),
        ({"name": "Pong", "frame_size": 40}, "ppo", (4, 40, 40), 1),
        ({"name": "Pong"}, "dqn", (4, 84, 84), 1),
        ({"name": "CartPole"}, "dqn", (4,), 1),
    ],
)
def test_the_problem_is_the_one_that_the_preset_leaves(env, algo, shape, builds):
    inspected = []

    def inspect(settings):
        inspected.append(settings)
        return inspect_env(settings.env)

    _, problem = settle(to_layer({"env": env, "algo": algo}), inspect)
    (spaces,) = problem.policies.values()
    assert [part.shape for part in spaces.parts.values()] == [shape]
    assert len(inspected) == builds
