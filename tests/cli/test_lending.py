"""What a script passes in place of import paths."""

import sys
from pathlib import Path
from types import ModuleType

import pytest
from mpe2 import simple_spread_v4

import asyncrl
from asyncrl import imports
from asyncrl.cli.lending import lend_named_in, name_of
from asyncrl.config import resolve
from asyncrl.errors import InputError
from asyncrl.evaluation.trust import check_trust
from asyncrl.training.assignment import Assignment
from asyncrl.training.continuation import check_same_run, check_unchanged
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
    for name in ("lent", "originals"):
        monkeypatch.setattr(imports, name, {})
    exec(SCRIPT, vars(module))
    return module


def test_lending_leaves_a_live_class_as_it_is(script):
    imports.load(name_of(script.Maze))
    script.SIZE = 9
    assert script.Maze().size() == 9


def test_what_is_defined_anew_does_not_replace_what_an_earlier_run_had(script):
    old = script.build
    assert name_of(old) == "__main__:build"
    exec(SCRIPT, vars(script))
    new = name_of(script.build)
    assert (imports.load("__main__:build"), imports.load(new)) == (old, script.build)
    assert list(lend_named_in(f"name: {new}")) == [new]


def test_a_librarys_closure_goes_by_its_import_path():
    assert name_of(simple_spread_v4.parallel_env) == "mpe2.simple_spread_v4:parallel_env"


def test_a_trusted_checkpoint_finds_its_things_in_a_script_that_runs_again(script, tmp_path):
    path = Rig(f"env=CartPole network.critic={name_of(script.build)}").save(tmp_path / "model.h5")
    imports.lent.clear()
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
    check_same_run(Path("x"), saved, resolve.check(layer("__main__:lambda-4567cdef")))
    check_unchanged(resolve.check(saved), layer("my_envs:make"))
    with pytest.raises(InputError, match="not __main__:hard"):
        check_same_run(Path("x"), saved, resolve.check(layer("__main__:hard")))
    with pytest.raises(InputError, match="cannot change"):
        check_unchanged(resolve.check(saved), layer("CartPole-v1"))


def test_another_python_refuses_lent_code():
    with pytest.raises(InputError, match=r"come from Python 2\.7"):
        Assignment.from_json({"lent": {"__main__:build": ""}, "python": "2.7"})
