"""The real mlagents-envs client, against a stand-in for the player."""

import socket
from contextlib import closing

import numpy as np
import psutil
import pytest

from asyncrl.distributed.addresses import parse_ip
from asyncrl.envs.policies import SOLE
from asyncrl.errors import InputError, RunError
from tests.support.acting import Sole, started
from tests.support.foreign import PLAYER, PYTHON, build_player, free_ports, needs_foreign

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


def test_each_behaviour_is_a_policy_and_a_step_waits_for_the_slowest(scene):
    with scene(base_port=free_ports(21_100), arguments=["--steerer"]) as envs:
        cues = envs.reset([0])["Picker"]["observation[0]"].argmax(axis=1)
        step = envs.step({"Picker": cues, "Steerer": np.float32([[0.25, 0]])})["Steerer"]
        assert (step.rewards[0], step.observations["observation[0]"][0, 0]) == (0.25, 2)


def test_agents_that_take_turns_are_refused(scene):
    with (
        scene(base_port=free_ports(21_400), arguments=["--steerer", "--turns"]) as envs,
        pytest.raises(RunError, match="Picker_team0_0 and Steerer_team1_0 take turns"),
    ):
        cues = envs.reset([0])["Picker"]["observation[0]"].argmax(axis=1)
        envs.step({"Picker": cues, "Steerer": np.zeros((1, 2))})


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
