import os
from pathlib import Path

import pytest

from asyncrl.errors import InputError
from asyncrl.evaluation.locate import follow, locate
from asyncrl.runs.directory import claim
from tests.support.in_process import Rig


def test_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = "saved_model.h5"
    with pytest.raises(InputError, match=r"no checkpoint at saved_model\.h5"):
        locate(name)
    for started, run in enumerate(["z", "a", "m"]):
        Path("runs", run).mkdir(parents=True)
        for file in (name, "config.yaml"):
            Path("runs", run, file).touch()
        os.utime(Path("runs", run, "config.yaml"), (started, started))
    assert locate(name) == Path("runs/m/saved_model.h5")
    assert locate("runs/a") == Path("runs/a/saved_model.h5")
    with pytest.raises(InputError, match=r"newest run, runs/m. Did you mean 'saved_model\.h5'"):
        locate("save_model.h5")
    with pytest.raises(InputError, match="no checkpoint at"):
        locate(f"./{name}")
    Path(name).touch()
    assert locate(name) == Path(name)


def test_following_gives_each_step_once_and_the_last_after_the_run_has_ended(tmp_path):
    rig, path = Rig("env=CartPole"), tmp_path / "saved_model.h5"
    steps = (checkpoint.history.steps for _, checkpoint in follow(str(tmp_path)))
    with claim(tmp_path):
        for step in (1, 2):
            rig.save(path, steps=step)
            assert next(steps) == step
        rig.save(path, steps=3)
    assert list(steps) == [3]
