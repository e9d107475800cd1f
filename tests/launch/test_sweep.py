import shutil
from types import SimpleNamespace

import pytest

from asyncrl.errors import InputError
from asyncrl.launch.request import Request
from asyncrl.launch.sweep import Sweeper
from asyncrl.runs.sweep import read_sweep
from tests.support.commands import ROOT

STORED = ROOT / "tests/fixtures/format-1/sweep"
SIGNALS = SimpleNamespace(call_in_child=lambda function, *_: function(), received=None)


def test_a_stored_sweep_grows_and_runs_again_what_was_deleted(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "sweep")
    shutil.rmtree(folder / "seed=1")
    sweeper = Sweeper(
        Request(settings=read_sweep(folder).settings, out=folder), {"seed": [3, 2]}, SIGNALS
    )
    with sweeper.opened():
        assert sweeper.keep_best() == "seed=2"
    assert (read_sweep(folder).grid, read_sweep(folder).finished) == (
        {"seed": [1, 2, 3]},
        ["seed=2"],
    )


@pytest.mark.parametrize(
    ("text", "message"), [('{"format_version": 3}', "Upgrade"), ("[", "damaged"), ("[]", "damaged")]
)
def test_a_file_that_cannot_be_read(tmp_path, text, message):
    (tmp_path / "sweep.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read_sweep(tmp_path)
