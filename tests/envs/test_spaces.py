import json
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from asyncrl.config.settings import EnvSettings
from asyncrl.envs.intake import Intake, Misfit
from asyncrl.envs.parts import Part
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.space_codec import encode_both
from asyncrl.envs.space_json import decode_spaces, policies_from_json, policies_to_json
from asyncrl.envs.spaces import Spaces
from asyncrl.errors import InputError

BIG = np.finfo(np.float32).max


def to_env(space, actions):
    return Spaces(Discrete(1), space).actions.for_env(np.array(actions))


def canonical(observation, action):
    return decode_spaces(*encode_both(observation, action))


def test_discrete_actions_keep_their_offset_and_shape():
    assert to_env(Discrete(3, start=-1), [0, 2]) == [-1, 1]
    assert to_env(MultiDiscrete([[2], [3]], start=[[5], [-1]]), [[1, 0]]).tolist() == [[[6], [-1]]]
    flags = to_env(MultiBinary([1, 2]), [[0, 1]])
    assert (flags.tolist(), flags.dtype) == ([[[0, 1]]], np.int8)


def test_each_dimension_is_scaled_by_the_bounds_that_it_has():
    box = Box(np.float32([10, -np.inf, 0, -BIG]), np.float32([20, np.inf, np.inf, BIG]))
    actions = to_env(box, [[0.5, 1, 0, 2], [-9, -1, 2, 0]])
    np.testing.assert_allclose(actions, [[17.5, 1.1752, 1, 3.6269], [10, -1.1752, 7.389, 0]], 1e-4)
    assert actions.dtype == np.float32
    assert to_env(Box(0, 4e6, (1,)), [[0.5]]).tolist() == [[3e6]]


def test_box_actions_keep_their_shape_and_dtype():
    actions = to_env(Box(0, 10, (2, 1), np.int8), [[0.13, 5.0]])
    assert (actions.tolist(), actions.dtype) == ([[[6], [10]]], np.int8)
    assert to_env(Box(0, 2, (), np.float64), [[0.5]]).tolist() == [1.5]


@pytest.mark.parametrize(
    ("shape", "dtype", "axes"),
    [
        ((4, 84, 84), np.uint8, (1, 2)),
        ((96, 96, 3), np.uint8, (0, 1)),
        ((10, 10, 4), np.float32, (0, 1)),
        ((8, 8, 12), np.uint8, (0, 1)),
        ((17, 9, 9), np.float32, (1, 2)),
        ((4, 32, 32, 3), np.uint8, (1, 2)),
        ((4, 3, 32, 32), np.uint8, (2, 3)),
        ((32, 32), np.uint8, (0, 1)),
        ((32, 32), np.float32, None),
        ((128,), np.uint8, None),
        ((3, 3, 2), np.uint8, None),
    ],
)
def test_what_counts_as_an_image(shape, dtype, axes):
    assert Part((), Box(0, 1, shape, dtype)).image_axes == axes


def test_nested_observations_are_written_part_by_part():
    spaces = Spaces(Dict(b=Tuple([Discrete(3), Box(0, 9, (2,))]), a=Discrete(2)), Discrete(2))
    intake = Intake(spaces, 1, "test")
    intake.show(0, {"a": 1, "b": (2, [3, 4])}, None)
    assert [part.tolist() for part in intake.observations.values()] == [[1], [2], [[3, 4]]]


@pytest.mark.parametrize(
    ("space", "observation", "message"),
    [
        (Dict(a=Discrete(2)), {"a": 2}, r"observation\['a'\] holds 2, which is outside"),
        (Dict(a=Discrete(2)), {"b": 0}, "'a' is missing"),
        (Discrete(2), 0.5, "it holds 0.5"),
        (MultiBinary(2), [0, 2], "holds 2, which is outside"),
        (MultiDiscrete([2, 5]), [4, 4], "holds 4, which is outside"),
        (Box(0, 255, (1,), np.uint8), np.array([300]), "it holds 300"),
        (Tuple([Discrete(2), Discrete(2)]), (1,), r"observation\[1\] does not fit"),
    ],
)
def test_an_observation_that_breaks_its_space_is_named(space, observation, message):
    intake = Intake(Spaces(space, Discrete(2)), 1, "test")
    with pytest.raises(Misfit, match=message):
        intake.show(0, observation, None)
        intake.check()


def test_a_box_that_oversteps_its_bounds_is_named_once(caplog):
    intake = Intake(Spaces(Box(0, 1, (1,)), Discrete(2)), 1, "Maze")
    for value in (1, 7, 8):
        intake.show(0, [value], None)
        intake.check()
    [warning] = caplog.messages
    assert "Maze: observation holds 7, which is outside" in warning


@pytest.mark.parametrize(
    ("spaces", "message"),
    [
        ((Dict(orders=Text(5)), Discrete(2)), "has no part that a network can read"),
        ((Text(5), Discrete(2)), "observation is a Text"),
        ((Discrete(2), Dict(a=Discrete(2), b=Text(5))), r"no network can choose action\['b'\]"),
        ((Discrete(2), Tuple([])), "is empty"),
    ],
)
def test_unsupported_spaces_are_named(spaces, message):
    with pytest.raises(InputError, match=message):
        canonical(*spaces).check_learnable()


@pytest.mark.parametrize(
    "space",
    [
        Box(np.float32([-np.inf, 0.1]), np.float32([BIG, np.inf])),
        Box(0, 255, (4, 84, 84), np.uint8),
        Box(0, 1, (3,), np.bool_),
        Box(-np.inf, np.inf, (2,), np.int64),
        Box(-1, 1, (), np.float64),
        Discrete(3, start=-4),
        MultiDiscrete([[2, 3]], start=[[-1, 4]]),
        MultiBinary(3),
        MultiBinary([2, 3]),
        Dict([("z", Tuple([Discrete(4, start=2), Box(0, 1, (2, 2))])), ("a", Discrete(2))]),
    ],
)
def test_spaces_survive_strict_json(space):
    policies = {SOLE: Spaces(space, Discrete(2))}
    text = json.dumps(policies_to_json(policies), allow_nan=False)
    assert policies_from_json(json.loads(text), EnvSettings(name="E")) == policies
    assert len(text) < 500


def test_canonical_spaces_carry_no_user_class_and_equal_a_checkpoints():
    class Moves(Discrete):
        pass

    spaces = pickle.loads(pickle.dumps(canonical(Moves(3, dtype=np.int32), Moves(2, start=1))))
    assert spaces == Spaces(Discrete(3), Discrete(2, start=1))
