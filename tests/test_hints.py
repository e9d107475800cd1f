"""Each test takes a hint from a message, and follows it."""

import re
import shlex
import sys
from contextlib import closing

import numpy as np
import pytest

from asyncrl.cli.progress import how_to_run, next_steps
from asyncrl.cli.train import make_parser
from asyncrl.config import resolve
from asyncrl.config.layers import merge, parse_assignment
from asyncrl.config.settings import EnvSettings
from asyncrl.distributed import tls
from asyncrl.envs.factory import ALONE, Context, make_batch
from asyncrl.envs.inspection.problem import inspect_env
from asyncrl.envs.inspection.random_play import play_randomly
from asyncrl.envs.names import resolve_name
from asyncrl.errors import InputError
from asyncrl.launch.request import Request, make_request
from asyncrl.master.diagnosis import Diagnosis
from asyncrl.master.plan import Plan, Run
from tests.support.acting import OWN, TOYS

TRAITS = {
    "any actions": ["continuous", "unbounded"],
    "discrete actions": ["discrete", "branched"],
    "one discrete choice": ["discrete"],
    "bounded continuous actions": ["continuous"],
}


def settings(assignments, traits=("discrete",)):
    layers = map(parse_assignment, f"env=E {assignments}".split())
    return resolve.resolve(merge(*layers), ["vector", *traits])


def refusal(function, *arguments):
    with pytest.raises(InputError) as caught:
        function(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def meant(message):
    return re.search(r"Did you mean '(.*)'\?", message)[1]


@pytest.mark.parametrize(
    "given",
    [
        "replay=uniform",
        "replay=prioritized network.lstm=true",
        "algo=sac network.lstm=true",
        "algo=td3 network.lstm=true replay=uniform",
        "algo=apex replay=uniform",
        "algo=sac replay=none topology=central",
        "replay.prefill=random",
    ],
)
def test_a_suggested_algorithm_takes_the_settings_and_its_actions(given):
    groups = re.findall(r" ([\w, ]+) \((.*?)\)", refusal(settings, given).split("works with:")[1])
    assert groups
    for names, actions in groups:
        for name in names.split(", "):
            settings(f"{given} algo={name}", TRAITS[actions])


@pytest.mark.parametrize("given", ["", "network.lstm=true", "replay=uniform", "topology=central"])
def test_the_algorithms_for_these_actions_take_the_other_settings(given):
    message = refusal(settings, f"algo=dqn {given}", ["continuous"])
    for name in message.rpartition(": ")[2].rstrip(".").split(", "):
        settings(f"{given} algo={name}", ["continuous"])


def test_an_algorithm_is_not_sent_to_a_flag_that_it_refuses():
    assert "--topology" not in refusal(settings, "resources.learner_threads=2")
    assert "--replay" not in refusal(settings, "replay.actor_priorities=true")


@pytest.mark.parametrize(
    ("key", "right"),
    [
        ("env.kwarg.size", "env.kwargs.size"),
        ("envv.kwargs.size", "env.kwargs.size"),
        ("env.reset_option.level", "env.reset_options.level"),
        ("evalution.episodes", "evaluation.episodes"),
        ("resource", None),
    ],
)
def test_a_suggested_setting_takes_the_value(key, right):
    message = refusal(settings, f"{key}=3")
    if right is None:
        assert "'resources'" not in message
    else:
        assert meant(message) == right
        settings(f"{right}=3")


@pytest.mark.parametrize("name", ["gym:Acrobot-v9", f"{TOYS}:Tredmill", "Acrobt-v0", "Brekout"])
def test_a_suggested_environment_is_a_whole_name_that_works(name):
    right = meant(refusal(resolve_name, name))
    assert right.rpartition(":")[0] == name.rpartition(":")[0]
    inspect_env(EnvSettings(name=right))


@pytest.mark.parametrize(
    "name", ["Hopper-v3", "Pusher-v4", "gym:Reacher-v2", "gym:Hopper-v4", "GymV26Environment-v0"]
)
def test_an_environment_that_cannot_be_made_names_one_that_can(name):
    pytest.importorskip("mujoco")
    message = refusal(inspect_env, EnvSettings(name=name))
    inspect_env(EnvSettings(name=message.split("--env ")[1]))


def test_an_install_command_is_for_this_interpreter(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.setattr(sys, "executable", "/my venv/python")
    command = refusal(inspect_env, EnvSettings(name="phys2d/CartPole")).partition(": ")[2]
    assert shlex.split(command) == ["/my venv/python", "-m", "pip", "install", "gymnasium[jax]"]


@pytest.mark.parametrize("name", ["Acrobot-v1", "LunarLanderContinuous-v2", "CarRacing-v2"])
def test_gyms_environments_play_and_draw_under_numpy_2(name, monkeypatch):
    pytest.importorskip("Box2D")
    monkeypatch.setattr("asyncrl.envs.inspection.random_play._SECONDS", 0.05)
    env = EnvSettings(name=f"gym:{name}")
    play_randomly(env, ALONE)
    with closing(make_batch(env, 1, True, Context(run_mode="eval"))) as batch:
        batch.reset([0])
        assert batch.render().ndim == 3


def test_a_users_module_finds_numpys_old_names(tmp_path, monkeypatch):
    (tmp_path / "of_its_time.py").write_text("import numpy\nmake = numpy.float_")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(vars(np), "float_", raising=False)
    assert resolve_name("of_its_time:make").function is np.float64


@pytest.mark.parametrize(
    ("name", "renders"),
    [
        ("CartPole", True),
        ("gym:CartPole", True),
        (f"{TOYS}:Dice", True),
        (f"{OWN}:Ancient", True),
        (f"{TOYS}:Counter", False),
        (f"{TOYS}:ToyCounter", False),
        (f"{OWN}:Crowd", False),
        ("gym:tests.support.gym_envs:Dice-v0", False),
    ],
)
def test_whether_an_environment_renders_is_known_without_drawing(name, renders):
    assert inspect_env(EnvSettings(name=name)).renders == renders


def steps_after(folder, assignments, request=None):
    chosen = settings(assignments)
    plan = Plan(chosen, inspect_env(EnvSettings(name=chosen.env.name)))
    lines = next_steps(request or Request(), Run(folder, 1, 1, 0, ""), plan, request is not None)
    return {title: shlex.split(rest) for title, rest in (x.split(": ", 1) for x in lines)}


def test_the_command_to_evaluate_has_the_flags_that_it_needs(tmp_path, monkeypatch):
    (best := tmp_path / "best_model.h5").touch()
    monkeypatch.setenv("LEVEL", "1")
    assert steps_after(tmp_path, "env=CartPole")["Watch it play"][-2:] == [str(best), "--render"]
    assert steps_after(tmp_path, f"env={TOYS}:Counter")["Evaluate it"][-2:] == [
        str(best),
        "--trust",
    ]
    [words] = steps_after(tmp_path, "env=CartPole env.kwargs.x=${env:LEVEL}").values()
    assert words[-1] == "--trust"
    watch, first = steps_after(tmp_path, "env=CartPole env.kwargs.x=${env:ASYNCRL_X}").values()
    assert (watch[-1], first) == ("--render", ["export", "ASYNCRL_X=VALUE"])


def test_the_command_to_resume_keeps_the_cluster(tmp_path):
    folder, kept = tmp_path / "my run", {"cluster": "a b.json", "task": "ps:0", "cluster_key": "k"}
    request = Request(**kept, allow_open_ports=True, out=folder)
    words = steps_after(folder, "env=CartPole", request)["Resume it"]
    flags = vars(make_parser().parse_args(words[words.index("--resume") :]))
    again = make_request({k: x for k, x in flags.items() if x}, [], ())
    assert again == request.replace(out=None, resume=folder)


def test_a_command_that_is_not_on_the_path_is_run_as_a_module(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ASYNCRL_CALLED_AS", str(tmp_path / "train.py"))
    words = shlex.split(how_to_run("eval", tmp_path))
    assert words == [sys.executable, "-m", "asyncrl.cli.evaluate", str(tmp_path)]


@pytest.mark.parametrize(
    ("given", "flags"),
    [
        ("repeatable=true", ["--steps"]),
        ("max_time=1", ["--max-time"]),
        ("steps=1 max_time=1", ["--steps", "--max-time"]),
    ],
)
def test_a_rising_score_names_the_limits_that_the_run_has(given, flags):
    policies = inspect_env(EnvSettings(name="CartPole")).policies
    diagnosis = Diagnosis(settings(given), policies, [], False)
    for step in (1, 2):
        row = {"step": step, "episodes": 100, "updates": 1}
        diagnosis.add(row, [100 * step + x for x in range(50)])
    assert re.findall(r"--[\w-]+", diagnosis.final_note()) == flags


def test_a_path_in_a_command_is_quoted(tmp_path):
    (key := tls.find_key(tmp_path / "my key")).chmod(0o644)
    assert shlex.split(refusal(tls.find_key, key).split("Run: ")[1]) == ["chmod", "600", str(key)]
