"""What a script passes in place of import paths."""

import sys
from pathlib import Path
from types import ModuleType

import pytest
from mpe2 import simple_spread_v4

import asyncrl
from asyncrl import imports
from asyncrl.config import resolve
from asyncrl.distributed.messages import Assignment
from asyncrl.errors import InputError
from asyncrl.evaluation.trust import check_trust
from asyncrl.launch import script_objects
from asyncrl.launch.resuming import StoredRun, check_same_run, check_unchanged
from asyncrl.launch.script_objects import name_of
from asyncrl.runs.comparison import scores_are_comparable
from tests.support.in_process import Rig

SCRIPT = """
SIZE = 5
class Maze:
    def size(self):
        return SIZE
def build(observation):
    return 2 * observation
"""


@pytest.fixture
def script(monkeypatch):
    module = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    for name in ("pickled_objects", "originals"):
        monkeypatch.setattr(imports, name, {})
    monkeypatch.setattr(script_objects, "_snapshots", {})
    exec(SCRIPT, vars(module))
    return module


def test_naming_leaves_a_live_class_as_it_is(script):
    imports.load(name_of(script.Maze))
    script.SIZE = 9
    assert script.Maze().size() == 9


def test_a_name_stands_for_the_code_and_the_values_and_not_for_the_lines(script):
    def name_after(source):
        exec(source, vars(script))
        return name_of(script.Maze)

    first = name_after(SCRIPT)
    assert first.startswith("__main__:Maze-") and name_after("\n\nUNUSED = 1" + SCRIPT) == first
    others = [name_after("SIZE = 6"), name_after(SCRIPT.replace("return SIZE", "return -SIZE"))]
    assert len({first, *others, name_after("Maze.walls = {'a', 'b'}")}) == 4


@pytest.mark.parametrize(
    "source",
    [
        "make = lambda: Counter(reward=wage)",
        "def make(): return Counter(reward=wage)",
        "class make(Counter):\n def __init__(self): super().__init__(reward=wage)",
    ],
)
def test_each_checkpoint_is_played_on_the_environment_that_it_was_trained_on(
    script, tmp_path, source
):
    exec(f"from tests.support.toy_envs import Counter\n{source}", vars(script))
    paths = []
    for script.wage in (1.0, 2.0):
        rig = Rig(f"env={name_of(script.make)} network.hidden=[]")
        paths.append(rig.save(tmp_path / f"{script.wage}.h5"))
    assert [asyncrl.evaluate(path, episodes=1).mean for path in paths] == [5, 10]
    script.wage = 3.0
    assert script.make().reward == 3

    script_objects._snapshots.clear()  # The script runs again.
    with pytest.raises(InputError, match=r"not as it was in training|cannot import __main__"):
        asyncrl.evaluate(paths[0], trust=True)
    assert asyncrl.evaluate(paths[0], env=script.make, episodes=1).mean == 15


def test_a_fingerprint_survives_cycles_through_sets_and_a_generators_progress(script):
    exec(
        "import enum\nfrom random import random\n"
        "class Cell(enum.Enum):\n WALL = 1\n def blocks(self): return self in BLOCKING\n"
        "BLOCKING = {Cell.WALL}\nmake = lambda: Cell.WALL.blocks() * random()",
        vars(script),
    )
    before = name_of(script.make)
    script.make()
    assert name_of(script.make) == before


def test_a_run_of_version_1_keeps_its_record_with_the_same_class():
    old, new, other = (
        resolve.check({"env": {"name": f"__main__:Maze{x}"}})
        for x in ("", "-0123abcd", "-4567cdef")
    )
    assert scores_are_comparable(old, new) and not scores_are_comparable(new, other)


def test_a_librarys_closure_goes_by_its_import_path():
    assert name_of(simple_spread_v4.parallel_env) == "mpe2.simple_spread_v4:parallel_env"


def test_a_trusted_checkpoint_finds_its_things_in_a_script_that_runs_again(script, tmp_path):
    path = Rig(f"env=CartPole network.critic={name_of(script.build)}").save(tmp_path / "model.h5")
    script_objects._snapshots.clear()
    with pytest.raises(InputError, match="--trust"):
        asyncrl.load(path)
    assert asyncrl.load(path, trust=True).act([0, 0, 0, 0]) in (0, 1)


def test_naming_a_thing_allows_one_use_of_it():
    check_trust(Path("x"), ["a:b"], ["a:b"], trust=False)
    with pytest.raises(InputError, match="would import or start 'a:b'"):
        check_trust(Path("x"), ["a:b", "a:b"], ["a:b"], trust=False)


def test_a_run_goes_on_only_with_the_same_thing_or_its_new_home():
    def layer(name):
        return {"env": {"name": name}}

    saved = layer("__main__:lambda-0123abcd")
    check_same_run(StoredRun(Path("x"), saved), resolve.check(layer("__main__:lambda-4567cdef")))
    check_unchanged(resolve.check(saved), layer("my_envs:make"))
    with pytest.raises(InputError, match="not __main__:hard"):
        check_same_run(StoredRun(Path("x"), saved), resolve.check(layer("__main__:hard")))
    with pytest.raises(InputError, match="cannot change"):
        check_unchanged(resolve.check(saved), layer("CartPole-v1"))


def test_another_python_refuses_lent_code():
    with pytest.raises(InputError, match=r"come from Python 2\.7"):
        Assignment.from_json({"pickled_objects": {"__main__:build": ""}, "python": "2.7"})
