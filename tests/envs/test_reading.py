"""Spaces and wrappers that are easy to misread."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import ALONE
from asyncrl.envs.inspection.random_play import play_randomly
from asyncrl.envs.parts import Part
from asyncrl.envs.portable.wrapper_state import WrapperState
from asyncrl.envs.spaces import Spaces
from tests.support.acting import OWN, TOYS
from tests.support.in_process import Rig, settle
from tests.support.unit_envs import Gauge, normalized_gauge

UNITS = "tests.support.unit_envs"


@pytest.mark.parametrize(
    ("box", "kind"),
    [
        (Box(0, 255, (210, 160, 3), np.uint8), "picture"),
        (Box(0, 255, (84, 84), np.uint8), "picture"),
        (Box(0, 255, (8, 8, 3), np.uint8), "grid"),
        (Box(0, 1, (100, 100), np.uint8), "grid"),
        (Box(0, 1, (100, 100, 3)), "grid"),
        (Box(-np.inf, np.inf, (64, 64, 1)), "grid"),
        (Box(-np.inf, np.inf, (7, 10, 8)), "numbers"),
        (Box(0, 1, (100, 100)), "numbers"),
    ],
)
def test_what_an_array_is_taken_for(box, kind):
    assert Part((), box).kind == kind


def test_a_network_that_is_named_gets_a_table_as_a_grid():
    settings, _ = settle(f"env={UNITS}:PriceTable network=small-cnn")
    assert settings.env.images == "grids"


class Board(Gauge):
    observation_space = Box(0, 1, (99, 99, 1))

    def observe(self):
        return np.zeros((99, 99, 1), np.float32)


@pytest.mark.parametrize("normalize", ["true", "false"])
def test_every_cell_of_a_large_grid_counts(normalize, monkeypatch):
    monkeypatch.setattr(f"{UNITS}.Board", Board, raising=False)
    rig = Rig(f"env={UNITS}:Board network.hidden=[] env.normalize_observations={normalize}")
    moments = rig.policies.normalizers.split(np.resize([9.0, 0, 1], rig.policies.normalizers.size))
    rig.networks.set_normalizers(moments)
    boards = np.zeros((100, 99, 99, 1), np.float32)
    boards[np.arange(99), np.arange(99), np.arange(99)] = 1
    values = rig.outputs({"observation": boards})["value"]
    assert len(set(values.tolist())) == 100


def test_without_a_normalizer_each_channel_is_scaled_by_its_own_bounds():
    rig = Rig(
        f"env={UNITS}:ColourAndDepth network=mlp network.hidden=[] env.normalize_observations=false"
    )
    rig.set_weights({"value/kernel": 1 / 256})
    picture = np.float32(np.full((1, 16, 16, 4), [1, 0.5, 0, 1250]))
    assert rig.outputs({"observation": picture})["value"] == pytest.approx(1.75)


@pytest.mark.parametrize(
    ("low", "high", "growth", "wanted"),
    [
        (10, np.inf, "exponential", [13.67879, 20, 83.89056]),
        (0, 3e38, "exponential", [0.367879, 1, 7.389056]),
        (-np.inf, -5, "exponential", [-18.59141, -10, -5.676676]),
        (-np.inf, np.inf, "exponential", [-1.175201, 0, 3.626860]),
        (-3, 7, "exponential", [-3, 2, 7]),
        (1, np.inf, "linear", [1, 1, 2]),
    ],
)
def test_actions_with_a_missing_bound(low, high, growth, wanted):
    spaces = Spaces(Discrete(1), Box(low, high, (1,)), unbounded_actions=growth)
    actions = spaces.actions.for_env(np.float32([[-1], [0], [2], [1e9], [-1e9]]))
    assert actions[:3, 0] == pytest.approx(wanted, rel=1e-5)
    assert all(map(spaces.action.contains, actions)) and np.isfinite(actions).all()


class Centred(gymnasium.Wrapper):
    """A running mean as people write their own."""

    def __init__(self, env, rate=0.1):
        super().__init__(env)
        self.mean, self.rate = None, rate

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        before = observation if self.mean is None else self.mean
        self.mean = before + self.rate * (observation - before)
        return observation - self.mean, info


@pytest.mark.parametrize("make", [normalized_gauge, lambda: Centred(Gauge())])
def test_a_wrappers_statistics_move_to_a_new_copy(make):
    old, new = make(), make()
    state = WrapperState(old)
    for seed in range(50):
        old.reset(seed=seed)
    WrapperState(new).restore(state.read())
    seen = old.reset(seed=0)[0]
    assert new.reset(seed=0)[0] == pytest.approx(seen, abs=1e-4)
    assert make().reset(seed=0)[0] != pytest.approx(seen, abs=0.1)


def test_a_wrappers_arguments_and_the_episode_are_not_its_statistics():
    env = gymnasium.wrappers.TimeLimit(Centred(Gauge()), 5)
    state = WrapperState(env)
    env.reset(seed=0), env.step(0)
    assert list(state.read()) == ["Centred.mean"]


@pytest.mark.parametrize(
    ("name", "score"), [("CartPole", 22), (f"{TOYS}:Counter", 5), (f"{UNITS}:Lopsided", -17.6)]
)
def test_random_play(name, score):
    played = play_randomly(EnvSettings(name=name), ALONE)
    assert np.mean(played.scores) == pytest.approx(score, rel=0.3) and played.step_seconds > 0


@pytest.mark.parametrize("actions", ["discrete", "several"])
def test_random_play_keeps_to_the_mask(actions):
    """The environment raises at an illegal action."""
    kwargs = {"actions": actions, "mask": "info"}
    assert play_randomly(EnvSettings(name=f"{OWN}:Bazaar", kwargs=kwargs), ALONE).scores
