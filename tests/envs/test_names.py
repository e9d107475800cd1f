import sys

import pytest

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.inspection.problem import inspect_env
from asyncrl.envs.names import resolve_name
from asyncrl.errors import InputError

TOYS = "tests.support.toy_envs"


@pytest.mark.parametrize(
    ("name", "resolved"),
    [
        ("CartPole", "CartPole-v1"),
        ("cartpole", "CartPole-v1"),
        ("CartPole-v0", "CartPole-v0"),
        ("breakout", "Breakout"),
        ("Blackjack", "Blackjack-v1"),
        ("ale_py:ALE/Breakout-v5", "ALE/Breakout-v5"),
        ("space_invaders", "SpaceInvaders"),
        ("BreakoutNoFrameskip", "BreakoutNoFrameskip-v4"),
        (f"{TOYS}:ToyCounter", f"{TOYS}:ToyCounter-v0"),
        (f"{TOYS}:Counter", f"{TOYS}:Counter"),
    ],
)
def test_names_resolve_to_a_lasting_form(name, resolved):
    assert resolve_name(name).name == resolved
    assert resolve_name(resolved) == resolve_name(name)


@pytest.mark.parametrize(
    ("settings", "protocol"),
    [
        ({"name": "Breakout"}, "sticky actions 0, frame skip 4, minimal"),
        ({"name": "ALE/Breakout-v5"}, "sticky actions 0.25, frame skip 4, minimal"),
        ({"name": "BreakoutNoFrameskip-v4"}, "sticky actions 0, frame skip 4, minimal"),
        ({"name": "BreakoutNoFrameskip-v0"}, "sticky actions 0.25, frame skip 4, minimal"),
        (
            {
                "name": "ALE/Pong-v5",
                "sticky_actions": 0,
                "frame_skip": 2,
                "full_action_space": True,
            },
            "sticky actions 0, frame skip 2, full",
        ),
    ],
)
def test_atari_protocols(settings, protocol):
    assert protocol in inspect_env(EnvSettings(**settings)).description[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"name": "Brekout"}, "Did you mean 'Breakout'"),
        ({"name": "CartPole-v9"}, "Did you mean 'CartPole-v1'"),
        ({"name": "Zzzzz"}, "module:factory"),
        ({"name": "no_such_module:Env"}, "no module 'no_such_module'"),
        ({"name": "envs/maze.py:Maze"}, "module:name"),
        ({"name": "__main__:Maze"}, "Move it into a module"),
        ({"name": f"{TOYS}:Tredmill"}, f"Did you mean '{TOYS}:Treadmill'"),
        ({"name": f"{TOYS}:not_an_env"}, "not a gymnasium.Env"),
        ({"name": f"{TOYS}:Faulty"}, "missing a required argument: 'fault'"),
        ({"name": "Pendulum", "kwargs": {"gg": 1}}, "no argument 'gg'. Did you mean 'g'"),
        ({"name": "Pong", "kwargs": {"frameskip": 1}}, "env.frame_skip"),
        ({"name": "CartPole", "frame_skip": 2}, "is for Atari games"),
    ],
)
def test_bad_environments(settings, message):
    with pytest.raises(InputError, match=message):
        inspect_env(EnvSettings(**settings))


def test_a_missing_extra_comes_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(InputError, match=r"-m pip install .gymnasium\[box2d\]"):
        inspect_env(EnvSettings(name="LunarLander"))


def test_a_failing_import_inside_the_users_module_is_their_error(tmp_path, monkeypatch):
    (tmp_path / "needs_more.py").write_text("import not_installed_anywhere")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    with pytest.raises(ModuleNotFoundError, match="not_installed_anywhere"):
        resolve_name("needs_more:Env")
