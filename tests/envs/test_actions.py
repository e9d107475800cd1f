"""Actions that are a Tuple or a Dict."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

import asyncrl
from asyncrl.envs.actions import Actions, flat_mask
from asyncrl.envs.policies import SOLE
from asyncrl.envs.spaces import random_actions
from asyncrl.errors import RunError
from tests.support.acting import OWN, Sole, started
from tests.support.in_process import Rig, settle
from tests.support.own_envs import ACTIONS, Bazaar

AMOUNT = Box(0, 1, (1,))


def test_each_part_gets_its_own_columns_scale_and_type():
    actions = Actions(ACTIONS["mixed"], "exponential")
    [action] = actions.for_env(np.float32([[1, 2, 0, -1, 0.5]]))
    assert ACTIONS["mixed"].contains(action)
    np.testing.assert_equal(action, {"lamp": [1], "speed": [1], "tool": ([[2], [3.5]], 3)})
    assert action["tool"][1].dtype == np.int8


@pytest.mark.parametrize(
    ("space", "mask", "flags"),
    [
        (Tuple([Discrete(2), AMOUNT]), [1, 0], [1, 0]),
        (Tuple([Discrete(2), AMOUNT]), ([0, 1], None), [0, 1]),
        (Tuple([Discrete(2), Discrete(3)]), (None, [0, 1, 0]), [1, 1, 0, 1, 0]),
        (Tuple([AMOUNT, MultiDiscrete([2, 3])]), [[0, 1], [1, 0, 0]], [0, 1, 1, 0, 0]),
        (Dict(z=Discrete(2), a=Discrete(3), m=AMOUNT), {"z": [0, 1]}, [1, 1, 1, 0, 1]),
        (Dict(z=Discrete(2), a=AMOUNT), [0, 1], [0, 1]),
    ],
)
def test_a_mask_may_nest_or_be_flat(space, mask, flags):
    assert flat_mask(space, mask).tolist() == flags


@pytest.mark.parametrize("mask", [[1, 0, 0, 1], {"z": [1, 0, 1], "a": [1]}, {"y": [1, 0]}])
def test_a_mask_that_could_be_read_wrongly_is_refused(mask):
    with pytest.raises(ValueError, match=r"fit|unknown"):
        flat_mask(Dict(z=Discrete(2), a=Discrete(2)), mask)


def test_the_error_says_that_a_mask_needs_keys(monkeypatch):
    monkeypatch.setattr("tests.support.own_envs.mask_of", lambda space, legal: legal)
    with pytest.raises(RunError, match="5 flags of 0 or 1 under the keys of the action's parts"):
        started(f"{OWN}:Bazaar", kwargs={"actions": "mixed", "mask": "info"})


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("masked_bazaars", {}),
        ("Bazaar", {"kwargs": {"actions": "mixed", "mask": "info"}, "isolate": True}),
        ("Crowd", {"kwargs": {"actions": "mixed", "mask": "info"}}),
    ],
)
def test_every_kind_of_batch_passes_on_legal_mixed_actions(name, settings):
    envs, rng, paid = started(f"{OWN}:{name}", 2, **settings), np.random.default_rng(0), 0
    seen = envs.reset([0, 1])[SOLE]
    for _ in range(20):
        step = Sole(envs).step(random_actions(envs.policies[SOLE], seen, rng))
        seen, paid = step.observations, paid + step.rewards.sum()
    envs.close()
    assert paid > 20


def test_the_refusal_names_the_algorithms_that_can():
    with pytest.raises(asyncrl.InputError, match=r"both discrete and continuous.*a3c, impala, ppo"):
        settle(f"env={OWN}:Dose algo=sac")


def test_an_agent_gives_a_batch_for_each_part(tmp_path):
    rig = Rig(f"env={OWN}:Dose network.hidden=[]")
    rig.set_weights({"logits/bias": np.log([1, 3]), "mean/bias": np.arctanh(0.5)})
    agent = asyncrl.load(rig.save(tmp_path / "model.h5"), seed=0)
    choices, amounts = agent.act_batch([0] * 2000)
    assert choices.mean() == pytest.approx(0.75, abs=0.03) and amounts == pytest.approx(0.75)
    assert agent.probabilities([0]).tolist() == [pytest.approx([0.25, 0.75])]
    assert rig.spaces.action.contains(agent.act(1))


@pytest.mark.parametrize(("algo", "kind"), [("dqn", "choices"), ("sac", "amounts")])
def test_parts_of_one_kind_suit_that_kinds_algorithms(tmp_path, algo, kind):
    path = Rig(f"env={OWN}:Bazaar env.kwargs.actions={kind} algo={algo}").save(tmp_path / "x.h5")
    assert ACTIONS[kind].contains(asyncrl.load(path).act(Bazaar().reset()[0]))
    note = asyncrl.export(path, out=tmp_path / "x.keras", episodes=0).read_text()
    assert ("| `action_1_die` | int64 | [N] |" if algo == "dqn" else "| `action_left` |") in note
