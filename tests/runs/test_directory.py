import pytest

from asyncrl.errors import InputError
from asyncrl.runs import directory, metrics
from asyncrl.runs.atomic import replacing


def test_default_names_are_distinct_and_stay_under_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = [directory.create(None, "ALE/../my env:Pong-v5-a3c") for _ in range(3)]
    assert sorted(made) == sorted(directory.base().iterdir())
    assert all(path.name.startswith("ALE_.._my_env_Pong-v5-a3c-2") for path in made)


def test_a_directory_has_one_writer(tmp_path):
    (tmp_path / ".saved_model.h5.77.partial").touch()
    assert not directory.is_training(tmp_path)
    with directory.claim(tmp_path):
        assert directory.is_training(tmp_path)
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]
        with pytest.raises(InputError, match="still training"), directory.claim(tmp_path):
            pass
    assert not directory.is_training(tmp_path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("ne")
        raise KeyboardInterrupt
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("file", "old")]


def test_rewinding_moves_later_and_torn_rows_aside(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_text('{"step": 5}\n{"step": 10}\n{"step": 15}\n{"step": 2')
    metrics.rewind_metrics(path, 10)
    metrics.append_row(path, {"step": 11, "loss": float("inf")})
    assert path.read_text() == '{"step": 5}\n{"step": 10}\n{"step": 11, "loss": null}\n'
    assert (tmp_path / "metrics.discarded.jsonl").read_text() == '{"step": 15}\n{"step": 2\n'
