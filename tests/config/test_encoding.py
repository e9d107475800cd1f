"""What is passed in `kwargs` arrives with its type, after a trip through a run's config.yaml."""

from collections import OrderedDict
from datetime import date
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from asyncrl import imports
from asyncrl.config import resolve
from asyncrl.config.files import parse_yaml, to_yaml
from asyncrl.config.layers import merge, parse_assignment, to_layer
from asyncrl.errors import InputError

KEYS = st.none() | st.booleans() | st.integers() | st.text(max_size=4) | st.tuples(st.integers())
DTYPES = st.sampled_from(["bool", "uint8", "int64", "float16", "float32", "float64"])
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=2))
SINGLES = st.sampled_from([Path("a/b"), np.float32(0.1), np.int8(3), np.array(["a", "bc"]), {3}])
VALUES = st.recursive(
    KEYS | st.floats() | ARRAYS | SINGLES,
    lambda x: st.lists(x, max_size=2) | st.tuples(x, x) | st.dictionaries(KEYS, x, max_size=2),
    max_leaves=3,
)


def arriving(*layers):
    stored = to_yaml(resolve.check(merge({"env": {"name": "x"}}, *layers)).model_dump())
    settings = resolve.check(to_layer(parse_yaml(stored, "config.yaml")))
    return imports.arguments(lambda **_: None, "f", settings.env.kwargs, "env.kwargs")


@given(VALUES)
def test_values_keep_their_types(value):
    with np.printoptions(floatmode="unique"):
        assert repr(arriving(to_layer({"env.kwargs.x": value}))["x"]) == repr(value)


def test_a_typed_mapping_keeps_its_number_keys_and_is_replaced_whole():
    first, second = (parse_assignment(f"env.kwargs.x={x}") for x in ("{a: 1}", "{1: .inf}"))
    assert arriving(first, second) == {"x": {1: np.inf}}
    with pytest.raises(InputError, match=r"env\.kwargs\.x is stored as one dict"):
        arriving(second, parse_assignment("env.kwargs.x.1=5"))


@pytest.mark.parametrize(
    "value", [IntEnum("Level", "easy").easy, OrderedDict(), date.today(), np.zeros(1, complex), len]
)
def test_anything_else_is_refused_by_name(value):
    with pytest.raises(InputError, match=r"env.kwargs.shop.items\[1\] has the type"):
        to_layer({"env.kwargs.shop": {"items": [0, value]}})
