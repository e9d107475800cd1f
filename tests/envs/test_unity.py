"""The real mlagents-envs client, against a stand-in for the player."""

import json
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from gymnasium.spaces import Box

from asyncrl.distributed.addresses import parse_ip
from asyncrl.envs.policies import SOLE
from asyncrl.errors import InputError
from asyncrl.evaluation.episodes import evaluate_checkpoint
from asyncrl.evaluation.options import Options
from tests.support.acting import Sole, started
from tests.support.foreign import PLAYER, PYTHON, build_player, free_ports, needs_foreign
from tests.support.in_process import Rig

pytestmark = needs_foreign


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = f"unity:{build_player(tmp_path)}"
    return lambda **kwargs: closing(started(name, python=str(PYTHON), kwargs=kwargs))


def test_agents_keep_their_seats_and_see_vectors_cameras_and_masks(scene):
    with scene(base_port=free_ports(21_000)) as envs:
        seen, endings = envs.reset([0])[SOLE], []
        for _ in range(8):
            vectors, pictures, masks = seen.values()
            cues = vectors.argmax(axis=1)
            assert pictures.dtype == np.uint8 and (pictures[:, 7, 9] == 200 * vectors).all()
            assert (masks.argmin(axis=1) == (cues + 1) % 3).all()
            step = Sole(envs).step((cues + np.array([0, 2, 0])) % 3)
            assert step.rewards.tolist() == [1, 0, 1]
            seen = step.observations
            endings.append((step.terminated + 2 * step.truncated).tolist())
        assert envs.render().shape == (8, 10, 3)
    assert endings == ([[0, 0, 0]] * 3 + [[1, 1, 2]]) * 2


def test_each_behaviour_is_a_policy_and_a_branch_of_one_option_is_no_action(scene):
    with scene(base_port=free_ports(21_100), arguments=["--steerer"]) as envs:
        seen, steps = envs.reset([0])["Picker"], []
        for steering in (0.25, 0.75):
            cues = seen["observation[0]"].argmax(axis=1)
            steps.append(envs.step({"Picker": cues, "Steerer": np.float32([[steering, 0]])}))
    early, late = (step["Steerer"] for step in steps)
    assert early.waiting[0] and not early.valid[0] and steps[1]["Picker"].rewards.sum() == 3
    assert (late.rewards[0], late.observations["observation[0]"][0, 0]) == (0.25, 2)


def test_hybrid_actions_reach_the_player_and_keep_their_masks(scene):
    with scene(base_port=free_ports(22_300), arguments=["--hybrid"]) as envs:
        vectors, _, masks = envs.reset([0])[SOLE].values()
        cues = vectors.argmax(axis=1)
        assert (masks.argmin(axis=1) == (cues + 1) % 3).all()
        step = Sole(envs).step(np.float32([cues, [0.5, -0.25, 7]]).T)
    assert step.rewards.tolist() == [1.5, 0.75, 2]


@pytest.mark.parametrize("channels_first", [False, True])
def test_only_cameras_become_bytes_and_their_channels_come_last(scene, channels_first):
    arguments = ["--sensors", *["--channels-first"] * channels_first]
    with scene(base_port=free_ports(21_400), arguments=arguments) as envs:
        _, _, colour, grey, raw, heights, depth, _ = (x[0] for x in envs.reset([0])[SOLE].values())
        assert envs.render().shape == (8, 10, 3)
        camera = envs.policies[SOLE].observation[1]
    assert camera == Box(0, 255, (8, 10, 3), np.uint8)  # As in the checkpoints of older releases.
    ramp = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    for found, wanted in ((colour, ramp), (grey, ramp[..., :1]), (raw, ramp)):
        np.testing.assert_array_equal(found, wanted, strict=True)
    order = (2, 0, 1) if channels_first else (0, 1, 2)
    np.testing.assert_array_equal(heights, ramp.transpose(order) / 4 - 2)
    np.testing.assert_allclose(depth, ramp[..., :1].transpose(order) / 255, rtol=1e-6)


def test_the_user_may_name_more_cameras(scene):
    kwargs = {"base_port": free_ports(21_600), "arguments": ["--sensors"], "discovery_steps": 0}
    with scene(**kwargs, cameras=["Depth"]) as envs:
        assert envs.policies[SOLE].observation[6] == Box(0, 255, (2, 3, 1), np.uint8)
    with pytest.raises(InputError, match=r"no sensor 'Dept' .* Did you mean 'Depth'"):
        scene(**kwargs, cameras=["Dept"])


def test_the_player_gets_the_engine_settings_and_parameters_but_no_proxy(scene, monkeypatch):
    port = free_ports(21_700)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("http_proxy", "HTTPS_PROXY", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        with scene(base_port=port, parameters={"mass": 2, "level": 1}) as envs:
            envs.call("set_parameter", ["level"], {"value": 3})
            envs.reset([0])
            with pytest.raises(InputError, match=r"no method 'set_level'.* only set_parameter"):
                envs.call("set_level", [3], {})
            with pytest.raises(InputError, match="arguments do not fit"):
                envs.call("set_parameter", ["level", "hard"], {})
    assert json.loads(Path(f"port-{port}").read_text()) == {
        "proxies": [],
        "window": [84, 84],
        "quality": [5],
        "time_scale": [20],
        "target_frame_rate": [-1],
        "capture_frame_rate": [60],
        "mass": [2],
        "level": [3],
    }


def test_agents_with_periods_of_5_and_3_are_learned_and_evaluated(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    arguments = ["--clocks", "A:5:0", "A:3:0"]
    kwargs = {"base_port": free_ports(21_800), "arguments": arguments}
    env = {"name": f"unity:{build_player(tmp_path)}", "python": str(PYTHON), "kwargs": kwargs}
    (config := tmp_path / "config.yaml").write_text(json.dumps({"env": env}))
    rig = Rig(
        "algo.name=ppo algo.rollout_length=32 algo.gamma=0.5 optimizer.learning_rate=3e-3 "
        "algo.batch_size=64 steps=400 seed=0",
        config,
    )
    infos = [episode[-1] for report in rig.train() for episode in report.episodes]
    # The two episodes that end together share the 30 ticks.
    stats = {"Clock/Mean": 15.5, "Clock/Last": 30, "Clock/Ticks": 15}
    assert infos and all(info == stats for info in infos)
    options = Options(episodes=1, policy="greedy", trust=True)
    result = evaluate_checkpoint(tmp_path / "agent", rig.checkpoint(), options, print)
    assert (result.returns, result.lengths, result.info_means) == ([30], [14], stats)
    assert "side channel" not in "".join(capfd.readouterr())


def test_a_behaviour_that_first_asks_after_the_start_gets_its_turns(scene):
    arguments = ["--clocks", "White:4:0", "Black:4:1"]
    with scene(base_port=free_ports(21_900), arguments=arguments) as envs:
        steps = [envs.step({"White": np.array([0]), "Black": np.array([1])}) for _ in range(4)]
    outcomes = [[(k, x.rewards[0]) for k, x in step.items() if x.valid[0]] for step in steps]
    assert outcomes == [[], [("White", 4)], [("Black", 4)], [("White", 4)]]


def test_a_port_that_is_taken_is_named(scene):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port} is taken"):
            scene(base_port=port)


def test_an_editor_is_waited_for(shell):
    port = free_ports(21_200)
    editor = shell.start([PYTHON, PLAYER, "--mlagents-port", str(port)])
    with closing(started("unity:editor", python=str(PYTHON), kwargs={"base_port": port})) as envs:
        assert envs.policies[SOLE].width == 3
    editor.finish()


def test_the_port_is_on_loopback_alone(scene):
    port = free_ports(21_500)
    with scene(base_port=port):
        children = psutil.Process().children(recursive=True)
        listening = [x.laddr for p in children for x in p.net_connections() if x.status == "LISTEN"]
    assert [str(parse_ip(ip)) for ip, number in listening if number == port] == ["127.0.0.1"]
