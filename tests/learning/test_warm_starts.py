import numpy as np
import pytest

from asyncrl.config.layers import merge, to_layer
from asyncrl.envs.inspection.problem import inspect_env, settle
from asyncrl.errors import InputError
from asyncrl.launch.resuming import inherited
from asyncrl.learning.snapshots import warm_state
from tests.support.acting import OWN
from tests.support.in_process import TOYS, Rig

DQN = f"env={TOYS}:Counter algo=dqn replay=none network.hidden=[4] env.normalize_observations=true"


@pytest.fixture(scope="module")
def donor():
    rig = Rig(f"{DQN} steps=500")
    rig.train()
    return rig.checkpoint(steps=500, updates={"main": 2})


def warmed(donor, assignments):
    rig = Rig(assignments)
    rig.store.restore(warm_state(donor, rig.policies, rig.networks))
    return rig


def test_weights_and_normalizers_carry_over_and_nothing_else(donor):
    rig = warmed(donor, f"{DQN} seed=9")
    new = rig.checkpoint()
    for role in ("weights", "target"):
        np.testing.assert_equal(new.named("main", role), donor.named("main", "weights"))
    np.testing.assert_equal(new.normalizers, donor.normalizers)
    assert not any(x.any() for x in new.named("main", "second_moment").values())
    assert rig.store.count(0, 0)[:3] == (0, 0, 0)


def test_one_policy_starts_several(donor):
    new = warmed(donor, f"{DQN} env={OWN}:Relay env.policies=each").checkpoint()
    np.testing.assert_equal(new.named("late_0/main", "weights"), donor.named("main", "weights"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("network.hidden=[5]", r"has \(4, 2\) for advantage/kernel; the network has \(5, 2\)"),
        ("env.normalize_observations=false", "need env.normalize_observations=true"),
        ("network.activation=relu", "need network.activation=tanh"),
        (
            f"env={TOYS}:SmoothCounter algo=sac replay=uniform",
            "networks of dqn, which do not fit sac",
        ),
    ],
)
def test_what_does_not_fit_is_named(donor, change, message):
    with pytest.raises(InputError, match=f"--init-from: .*{message}"):
        warmed(donor, f"{DQN} {change}")


def test_weights_that_saw_plain_frames_are_not_shown_motion():
    frames = "env=Pong env.frame_size=16 network.motion_gain=null"
    with pytest.raises(InputError, match=r"need network\.motion_gain=null"):
        warmed(Rig(frames).checkpoint(), f"{frames} network.motion_gain=6")


def test_a_network_that_the_preset_no_longer_has_is_taken_from_the_checkpoint():
    older = "network=nature-cnn network.motion_gain=null network.layer_norm=false"
    older += " network.crop_pictures=true"
    source = Rig(f"env=Pong env.frame_size=40 {older}").checkpoint()
    given = merge(inherited(source), to_layer({"env": "Pong"}))
    settings, _ = settle(given, lambda settings: inspect_env(settings.env))
    assert (settings.network, settings.env.frame_size) == (source.settings.network, 40)


def test_a_custom_network_is_not_imported_for_a_checkpoint():
    source = Rig("env=CartPole network=tests.support.own_networks:stack").checkpoint()
    assert "name" not in inherited(source)["network"]
