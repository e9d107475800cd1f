import json
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple

from asyncrl.envs.space_json import canonical, spaces_from_json, spaces_to_json
from asyncrl.envs.spaces import Part, Spaces
from asyncrl.errors import InputError

BIG = np.finfo(np.float32).max


def to_env(space, actions):
    return Spaces(Discrete(1), space).to_env_actions(np.array(actions))


def test_discrete_actions_keep_their_offset():
    assert to_env(Discrete(3, start=-1), [0, 2]) == [-1, 1]


def test_each_bounded_dimension_is_scaled_and_the_rest_only_clipped():
    box = Box(np.float32([10, -np.inf, 0, -BIG]), np.float32([20, np.inf, np.inf, BIG]))
    actions = to_env(box, [[0.5, 7, -2, 3], [-9, -7, 2, -3]])
    assert actions.tolist() == [[17.5, 7, 0, 3], [10, -7, 2, -3]]
    assert actions.dtype == np.float32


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
    batch = spaces.allocate(1)
    spaces.write({"a": 1, "b": (2, [3, 4])}, batch, 0)
    assert [part.tolist() for part in batch.values()] == [[1], [2], [[3, 4]]]
    spaces.write({"a": 2, "b": (2, [3, 4])}, batch, 0)
    with pytest.raises(ValueError, match=r"observation\['a'\] is 2, which is outside"):
        spaces.check(batch)


@pytest.mark.parametrize("spaces", [(Text(5), Discrete(2)), (Discrete(2), MultiDiscrete([2, 2]))])
def test_unsupported_spaces_are_named(spaces):
    with pytest.raises(InputError, match=r"Text|MultiDiscrete"):
        Spaces(*spaces).traits()


@pytest.mark.parametrize(
    "space",
    [
        Box(np.float32([-np.inf, 0.1]), np.float32([BIG, np.inf])),
        Box(0, 255, (4, 84, 84), np.uint8),
        Box(0, 1, (3,), np.bool_),
        Box(-np.inf, np.inf, (2,), np.int64),
        Box(-1, 1, (), np.float64),
        Discrete(3, start=-4),
        Dict([("z", Tuple([Discrete(4, start=2), Box(0, 1, (2, 2))])), ("a", Discrete(2))]),
    ],
)
def test_spaces_survive_strict_json(space):
    spaces = Spaces(space, Discrete(2))
    text = json.dumps(spaces_to_json(spaces), allow_nan=False)
    assert spaces_from_json(json.loads(text)) == spaces
    assert len(text) < 500


def test_canonical_spaces_carry_no_user_class_and_equal_a_checkpoints():
    class Moves(Discrete):
        pass

    spaces = pickle.loads(pickle.dumps(canonical(Moves(3, dtype=np.int32), Moves(2, start=1))))
    assert spaces == Spaces(Discrete(3), Discrete(2, start=1))
