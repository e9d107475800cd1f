import math
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from asyncrl.master.checkpoints import score_to_beat
from asyncrl.master.display import Listener
from asyncrl.master.writer import RunWriter
from asyncrl.runs.checkpoint import History, read_checkpoint
from tests.support.boards import scalars
from tests.support.displays import Transcript
from tests.support.in_process import Rig, settle


def test_the_last_numbered_checkpoints_stay_and_nothing_else_goes(tmp_path):
    checkpoint = Rig("env=CartPole network.hidden=[] keep_checkpoints=2").checkpoint()
    writer, folder = RunWriter(tmp_path, Mock(), Listener()), tmp_path / "checkpoints"
    folder.mkdir()
    (folder / "step-1-mine.h5").touch()

    def kept_after(*steps):
        for step in steps:
            writer.save_latest(replace(checkpoint, history=History(steps=step)))
        return [read_checkpoint(x).history.steps for x in sorted(folder.glob("step-0*"))]

    assert kept_after(0, 90) == [90]
    assert kept_after(100, 1000) == [100, 1000]
    assert kept_after(110, 120) == [110, 120, 1000]
    assert (folder / "step-1-mine.h5").exists()


def test_tensorboard_forgets_what_a_restore_has_undone(tmp_path):
    first, second = (RunWriter(tmp_path, Mock(), Listener()) for _ in range(2))
    for step in (10, 20, 30):
        first.log({"step": step, "return_mean": step / 10, "entropy": math.nan})
    second.rewind(20)
    second.log({"step": 25, "return_mean": 7.0, "eval/step": 22, "eval/return_mean": 9.0})
    assert scalars(tmp_path) == {
        "score/return_mean": [(10, 1), (20, 2), (25, 7)],
        "eval/return_mean": [(22, 9)],
    }


def test_events_that_cannot_be_written_cost_one_warning_and_go_on_later(tmp_path):
    display, run = Mock(), tmp_path / "run"
    writer = RunWriter(run, display, Listener())
    for step in (1, 2, 3):
        if step == 3:
            run.mkdir()
        writer.log({"step": step, "workers": 1})
    assert ["tfevents" in call.args[0] for call in display.warn.call_args_list] == [False, True]
    assert scalars(run) == {"speed/workers": [(3, 1)]}


@pytest.mark.parametrize(
    "now", ["evaluation.every=5", "env.max_episode_steps=5", "env.action_repeat=2"]
)
def test_a_record_holds_only_against_scores_of_its_kind_and_is_never_lost(tmp_path, now):
    rig, display = Rig("env=CartPole network.hidden=[]"), Transcript()
    for score in (9, 9, 8):
        rig.save(tmp_path / "best_model.h5", steps=7, best_score=score)
        assert score_to_beat(tmp_path, settle("env=CartPole seed=5")[0], display) == score
        assert score_to_beat(tmp_path, settle(f"env=CartPole {now}")[0], display) is None
    kept = [Path(note.rpartition(" as ")[2]) for note in display]
    assert [read_checkpoint(path).history.best_score for path in kept] == [9, 9, 8]
    assert kept[0] == kept[1] == tmp_path / "best_model.step-000000000007.h5"


def test_a_private_checkpoint_stays_private_and_so_are_its_copies(tmp_path):
    rig = Rig("env=CartPole network.hidden=[] keep_checkpoints=1")
    writer = RunWriter(tmp_path, Mock(), Listener())
    rig.save(tmp_path / "saved_model.h5").chmod(0o400)
    writer.save_latest(rig.checkpoint(steps=5))
    writer.save_best(rig.checkpoint(steps=5))
    assert [path.stat().st_mode & 0o777 for path in tmp_path.rglob("*.h5")] == [0o400] * 3
