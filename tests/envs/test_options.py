"""Wrappers, what a factory may ask for, stacking, repeats, limits and masks."""

import pytest

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.factory import Context, make_batch
from asyncrl.errors import InputError, RunError
from tests.support.acting import OWN, TOYS, Sole, started


def test_wrappers_go_on_innermost_first_with_their_arguments():
    wrappers = [{"name": f"{OWN}:Bonus", "kwargs": x} for x in ({"plus": 2}, {"times": 10})]
    envs = Sole(started(f"{TOYS}:Counter", 2, wrappers=wrappers))
    assert envs.step([0, 0]).rewards.tolist() == [30, 41]


def test_a_wrapper_takes_cartpole_off_its_native_path():
    envs = Sole(started("CartPole", 2, wrappers=[f"{OWN}:Bonus"]))
    assert envs.step([0, 0]).rewards.tolist() == [1, 2]


@pytest.mark.parametrize(("mode", "reward"), [("train", 230), ("eval", 231)])
def test_a_factory_may_ask_who_it_is_for(mode, reward):
    envs = make_batch(EnvSettings(name=f"{OWN}:asking"), 1, context=Context(2, 3, mode))
    envs.reset([0])
    assert Sole(envs).step([0]).rewards[0] == reward


def test_a_stack_starts_as_copies_in_each_episode_and_is_whole_at_a_cut():
    envs = Sole(started(f"{TOYS}:Counter", frame_stack=3, max_episode_steps=3))
    seen = []
    for _ in range(4):
        step = envs.step([0])
        seen.append(step.observations["observation"].ravel().tolist())
        if step.truncated[0]:
            assert step.final_observations["observation"].ravel().tolist() == [5, 10, 15]
    assert seen == [[100, 100, 5], [100, 5, 10], [100, 100, 100], [100, 100, 5]]


@pytest.mark.parametrize("name", ["Counter", "ToyCounter-v0"])
@pytest.mark.parametrize(
    ("limit", "expected"),
    [(None, [(2, 0, 0), (2, 0, 0), (1, 1, 0)]), (2, [(2, 0, 0), (2, 0, 1), (2, 0, 0)])],
)
def test_a_repeat_adds_rewards_and_stops_at_an_ending(name, limit, expected):
    envs = Sole(started(f"{TOYS}:{name}", action_repeat=2, max_episode_steps=limit))
    steps = (envs.step([0]) for _ in range(3))
    assert [(x.rewards[0], x.terminated[0], x.truncated[0]) for x in steps] == expected


@pytest.mark.parametrize("name", [f"{TOYS}:Counter", f"{TOYS}:ToyCounter-v0", "gym:CartPole-v1"])
def test_a_step_limit_counts_actions_outside_the_wrappers(name):
    envs = Sole(started(name, wrappers=[f"{OWN}:Twice"], max_episode_steps=2))
    assert [envs.step([action]).truncated[0] for action in (0, 1)] == [False, True]


def test_a_mask_that_reset_does_not_give_is_warned_of_once(caplog):
    envs = Sole(started(f"{OWN}:Masked", kwargs={"first": None, "later": [1, 0]}))
    for _ in range(2):
        envs.step([0])
    assert caplog.text.count("its action_mask is ignored") == 1


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ([0, 0], "allows no action"),
        ([1, 1, 1], "should hold 2 flags"),
        ([0.5, 1], "flags of 0 or 1"),
        (None, "has no action_mask this time"),
    ],
)
def test_a_broken_mask_is_named(later, message):
    with pytest.raises(RunError, match=f"own_envs:Masked: .*{message}"):
        Sole(started(f"{OWN}:Masked", kwargs={"later": later})).step([0])


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CartPole", {"action_mask": "observation"}, "with an action_mask in the observation"),
        ("CartPole", {"wrappers": [f"{OWN}:Bonsu"]}, "Did you mean 'Bonus'"),
        ("CartPole", {"wrappers": ["builtins:id"]}, "gave a int, not a gymnasium.Env"),
        ("CartPole", {"policies": "each"}, "is for several agents"),
        ("Taxi", {"action_repeat": 2}, "a repeat may be illegal"),
        ("Pong", {"wrappers": [f"{OWN}:Bonus"]}, "gymnasium:ALE/"),
        (f"{OWN}:Crowd", {"wrappers": [f"{OWN}:Bonus"]}, "wraps one agent's environment"),
    ],
)
def test_what_does_not_go_together_is_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        started(name, **settings)
