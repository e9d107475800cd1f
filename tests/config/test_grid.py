import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl.config.grid import parse_grid, points_of
from asyncrl.errors import InputError
from tests.support.in_process import settle


def test_runs_go_seed_by_seed():
    grid = parse_grid(["algo=a3c, ppo", "network.hidden=[8],[4,4]"], "7,1-2")
    assert grid == {"algo": ["a3c", "ppo"], "network.hidden": [[8], [4, 4]], "seed": [7, 1, 2]}
    points = points_of(grid)
    assert [point.values["seed"] for point in points] == [7] * 4 + [1] * 4 + [2] * 4
    assert points[1].name == "algo=a3c,network.hidden=4x4,seed=7"
    assert points[1].layer == {"algo": {"name": "a3c"}, "network": {"hidden": [4, 4]}, "seed": 7}


def test_values_are_spelt_as_for_set():
    grid = parse_grid(["env=ALE/Pong-v5,my_envs:Maze", "x=1e-3,200k,null,'a,b'"], None)
    assert grid == {"env": ["ALE/Pong-v5", "my_envs:Maze"], "x": [0.001, "200k", None, "a,b"]}


@given(st.lists(st.text(), min_size=1, unique=True))
def test_any_values_get_distinct_and_harmless_directories(values):
    names = [point.name for point in points_of({"env.kwargs.x": values})]
    assert len(set(names)) == len(values)
    assert all(re.fullmatch(r"env[\w.=,+-]{1,200}", name) for name in names)


@pytest.mark.parametrize(
    ("axes", "seeds", "message"),
    [
        (["algo"], None, "KEY=VALUE,VALUE"),
        (["=1,2"], None, "KEY=VALUE,VALUE"),
        (["x=.nan"], None, "KEY=VALUE,VALUE"),
        (["x=[1"], None, "--grid x"),
        (["x=1,1"], None, "values of x twice"),
        (["seed=1"], "2", "has seed twice"),
        ([], "1,1-2", "values of seed twice"),
        ([], "3-1", "--seeds takes"),
        ([], "", "--seeds takes"),
        ([], "-1", "--seeds takes"),
        ([], "1-999999999999", "more than 10,000 runs"),
    ],
)
def test_bad_grids(axes, seeds, message):
    with pytest.raises(InputError, match=message):
        parse_grid(axes, seeds)


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        ("repeatable=true workers=2", "one worker"),
        ("repeatable=true algo=ppo topology=central", "the workers topology"),
        ("repeatable=true max_time=5", "in place of --max-time"),
        ("repeatable=true stop_at_return=5", "no --stop-at-return"),
        ("repeatable=true resources.worker_threads=2", "one thread"),
        ("evaluation.video=true", "--eval-every"),
    ],
)
def test_settings_that_cannot_keep_their_word(assignments, message):
    with pytest.raises(InputError, match=message):
        settle(f"env=CartPole {assignments}")
