"""Under default settings nothing is lost or leaked, and no score misleads."""

import numpy as np
import pytest

import asyncrl
from asyncrl.runs.checkpoint import read_checkpoint
from tests.support.in_process import TOYS

SMALL = "--workers 1 --envs-per-worker 2 --out run"


def test_a_resume_with_another_environment_and_a_larger_budget(shell):
    shell.run(f"asyncrl-train --env {TOYS}:Counter --set env.kwargs.reward=2 --steps 2k {SMALL}")
    run = shell.folder / "run"
    best = (run / "best_model.h5").read_bytes()
    image = (run / "saved_model.h5").read_bytes()
    (run / "saved_model.h5").write_bytes(image.replace(b'"gamma": 0.99', b'"gamma": 0.19'))
    resumed = shell.run(
        "asyncrl-train --resume run --set env.kwargs.reward=1 --stop-at-return 9 --steps 10k"
    )
    assert "saved_model.h5 is damaged" in resumed.err and "from run/best_model.h5" in resumed.err
    assert len((run / "saved_model.damaged.h5").read_bytes()) == len(image)
    assert "Stopped by steps" in resumed.out
    kept = resumed.out.split("The earlier best is kept as ")[1].splitlines()[0]
    assert (shell.folder / kept).read_bytes() == best
    assert read_checkpoint(run / "best_model.h5").history.best_score == 5
    rows = [row for row in shell.metrics() if row["step"] > 2100]
    assert {row["return_mean"] for row in rows} == {5}
    assert rows[0]["learning_rate"] > 2e-4  # The first stretch ended at 5e-5.


def test_no_file_and_no_message_holds_a_secret(shell):
    secrets = "--set env.kwargs.password=hunter2 --set env.kwargs.url=db://me:s3cret@host/x"
    train = f"asyncrl-train --env {TOYS}:Guarded {secrets} --steps 200 {SMALL}"
    commands = [
        shell.run(f"{train} --set env.kwargs.fail=true", 1),
        shell.run(f"{train} --dry-run"),
    ]
    commands += [shell.run(f"{train} --seeds 1"), shell.run("asyncrl-eval run --trust", 2)]
    assert "cannot log in to db://me:${env:" in commands[0].err
    assert "export ASYNCRL_ENV_PASSWORD=VALUE" in commands[-1].err
    shell.environment |= {"ASYNCRL_ENV_PASSWORD": "hunter2", "ASYNCRL_ENV_URL_PASSWORD": "s3cret"}
    assert shell.evaluate("run --trust --episodes 1")["returns"] == [5]
    files = [
        path for path in shell.folder.rglob("*") if path.is_file()
    ]  # With all that was printed.
    assert len(files) > 15
    assert [x for x in files if b"hunter2" in x.read_bytes() or b"s3cret" in x.read_bytes()] == []


def test_a_script_evaluates_and_resumes_with_what_it_passed(tmp_path):
    def make(prices, table, token):
        from tests.support.toy_envs import Counter

        assert (table.dtype, token) == (np.int8, "X9q")
        return Counter(reward=prices[2] * float(table.sum()))

    kwargs = {"prices": {2: 0.5}, "table": np.int8([[1, 3]]), "token": "X9q"}
    run = asyncrl.train(make, workers=1, steps=200, out=tmp_path, set={"env.kwargs": kwargs})
    assert run.return_mean == asyncrl.train(resume=tmp_path, steps=3000).return_mean == 10
    assert asyncrl.evaluate(run.checkpoint, episodes=1).mean == 10
    assert b"X9q" not in run.checkpoint.read_bytes()


@pytest.mark.parametrize("method", ["step", "reset"])
def test_a_limit_of_time_holds_before_the_first_rollout_has_ended(shell, method):
    slow = f"--env {TOYS}:Slow --set env.kwargs.method={method} --set hang_timeout=100"
    assert "max_time at step 0" in shell.run(f"asyncrl-train {slow} --max-time 6s {SMALL}").out
    assert 6 <= shell.metrics()[-1]["time"] < 15
