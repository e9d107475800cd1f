"""The master's decisions, against made-up servers and tasks, on a fake clock."""

import itertools
import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from asyncrl.distributed.cluster import Cluster
from asyncrl.distributed.messages import Command, Notice, Report
from asyncrl.distributed.rpc import Unreachable
from asyncrl.envs.policies import SOLE
from asyncrl.errors import RunError
from asyncrl.evaluation.episodes import Evaluation
from asyncrl.learning.state import Status
from asyncrl.master.checkpoints import Checkpoints
from asyncrl.master.evaluation import Evaluator
from asyncrl.master.liveness import Liveness
from asyncrl.master.master import Master
from asyncrl.master.plan import Plan
from asyncrl.master.writer import RunWriter
from asyncrl.processes.supervisor import Event
from asyncrl.runs.checkpoint import read_checkpoint
from asyncrl.runs.metrics import read_rows
from tests.support.acting import TOYS
from tests.support.displays import Transcript
from tests.support.in_process import Rig

WORKERS = ["worker:0", "worker:1"]


class World:
    """Stands in for the servers and the supervisor. Each live worker takes 10 steps in a tick."""

    def __init__(self, clock, folder, assignments, spans_machines=False, evaluator=None):
        rig = Rig(f"env={TOYS}:Counter network.hidden=[] workers=2 best_episodes=2 {assignments}")
        self.clock, self.folder, self.display = clock, folder, Transcript()
        self.jobs, self.alive, self.events, self.notices = ["ps:0", *WORKERS], list(WORKERS), [], []
        self.is_up, self.is_stuck, self.is_stopped = True, False, False
        self.state, self.score, self._script = None, 1.0, []
        self.signals = SimpleNamespace(received=None, name=None)
        self.listener = Mock(topics=(), take_commands=lambda checkpoint: [])
        plan = Plan(rig.settings, rig.problem)
        cluster = Cluster(
            {"ps": ["a:1"], "worker": ["a:2", "a:3"]}, None if spans_machines else "id"
        )
        writer, self.commands = RunWriter(folder, self.display, self.listener), []
        liveness = Liveness(cluster, [self], rig.settings, writer, spans_machines)
        checkpoints = Checkpoints(plan, writer, rig.policies, rig.networks)
        evaluator = evaluator and Evaluator(evaluator, rig.settings, checkpoints)
        self.master = Master(plan, self, liveness, checkpoints, evaluator, self.signals)

    def at(self, seconds, **changes):
        self._script.append((seconds, changes))
        return self

    def saved(self, name="saved_model.h5"):
        return read_checkpoint(self.folder / name).history

    def rows(self):
        return list(read_rows(self.folder / "metrics.jsonl"))

    def poll(self):
        self._advance()
        events, self.events = self.events, []
        return events

    def take_over(self, step, keep):
        self._reach()
        if self.state is not None:
            keep(self.state, [])

    def restore(self, state):
        self.state = state
        return self.heartbeat(state.seconds, stop=False)

    def take_messages(self, step):
        self._reach()
        if self.state is None:
            raise Unreachable("it has come back empty", "ps:0")
        count = 0 if self.is_stopped or self.is_stuck else 1
        steps, episodes = (
            x + n * count * len(self.alive)
            for x, n in ((self.state.steps, 10), (self.state.episodes, 1))
        )
        self.state = replace(self.state, steps=steps, episodes=episodes)
        ended = [(steps, self.score, 10, SOLE, {})] * count
        notices, self.notices = self.notices, []
        return [Report(x, 0.0, ended, paused=self.is_stopped) for x in self.alive], notices

    def heartbeat(self, seconds, stop):
        self.state, self.is_stopped = replace(self.state, seconds=seconds), stop
        return Status(self.state.steps, self.state.episodes, 0, 0, seconds, stop, 0.0)

    def snapshot(self):
        return self.state

    def pass_on(self, commands):
        self.commands += commands

    def stacks(self):
        return [Event("busy", ["learner:0"], stacks="File queues.py, line 7")]

    def cause_of(self, error):
        return error

    def _advance(self):
        while self._script and self._script[0][0] <= self.clock.now:
            vars(self).update(self._script.pop(0)[1])

    def _reach(self):
        self._advance()
        if not self.is_up:
            raise Unreachable("it is not running", "ps:0")


@pytest.fixture
def world(clock, tmp_path):
    return partial(World, clock, tmp_path)


@pytest.mark.parametrize(
    ("limit", "steps"),
    [
        ("steps=1000", 1020),
        ("max_episodes=20", 220),
        ("max_time=9.9", 1020),
        ("stop_at_return=1", 1020),
    ],
)
def test_a_limit_ends_the_run_which_is_saved_with_the_last_rollouts(world, limit, steps):
    run = world(limit)
    result = run.master.conclude(run.master.train())
    assert (result.stopped_by, result.steps) == (limit.partition("=")[0], steps)
    assert run.saved().steps == run.rows()[-1]["step"] == run.display.progress.steps == steps


@pytest.mark.parametrize(("signal", "seconds"), [(None, 10), ("SIGTERM", 3)])
def test_the_last_save_waits_for_a_learner_unless_a_signal_has_come(world, signal, seconds):
    run = world("steps=1 algo=ppo")
    take = run.take_messages

    def with_a_busy_learner(step):
        vars(run.signals).update(received=signal and 15, name=signal)
        reports, notices = take(step)
        return [*reports, Report("learner:0", paused=run.clock.now > 10)], notices

    run.take_messages = with_a_busy_learner
    run.master.train()
    assert run.clock.now == pytest.approx(seconds, abs=0.3)


def test_a_signal_or_a_callback_ends_the_run(world):
    run = world("")
    run.listener.take_commands = lambda checkpoint: (
        (run.clock.now > 5 and vars(run.signals).update(received=2, name="SIGINT")) or []
    )
    assert run.master.train() == "SIGINT"
    assert run.saved().steps == run.state.steps > 500
    run.signals.received = run.signals.name = None
    run.listener.take_commands = lambda checkpoint: [Command("stop")]
    assert run.master.train() == "callback"


def test_an_empty_server_costs_less_than_one_save_interval(world):
    run = world("steps=10k save_every=10").at(29, is_up=False, state=None).at(35, is_up=True)
    assert run.master.train() == "steps"
    lost, restored = run.display
    assert lost == "warning: lost contact with ps:0: it is not running."
    step, lost = re.search(r"step ([\d,]+): (\d+) steps were lost", restored).groups()
    assert step.startswith("1,9") and 850 <= int(lost) <= 1000
    steps = [row["step"] for row in run.rows()]
    assert steps == sorted(steps)


def test_a_server_that_was_only_out_of_reach_costs_nothing(world):
    run = world("steps=5k").at(9.9, is_up=False).at(15, is_up=True)
    run.master.train()
    assert run.display[1] == "Going on from the live parameter server, at step 980."
    assert run.saved().seconds == pytest.approx(50, abs=0.7)


def test_a_server_that_stays_away_is_named(world):
    run = world("wait_timeout=100 save_every=1").at(10, is_up=False)
    with pytest.raises(RunError, match="gave up waiting for ps:0 after 100 s: it is not running"):
        run.master.train()
    assert run.clock.now == pytest.approx(110, abs=2) and run.saved().steps >= 880


def test_a_silent_worker_is_named_within_30_seconds_and_welcomed_back(world):
    run = world("max_time=60").at(10, alive=["worker:0"]).at(40, alive=WORKERS)
    run.master.train()
    assert run.display == [
        "warning: worker:1 has been silent for 25 s (1 worker(s) left).",
        "worker:1 is back.",
    ]
    assert [x for x, _ in itertools.groupby(row["workers"] for row in run.rows())] == [2, 1, 2]


@pytest.mark.parametrize(
    ("fault", "spans_machines", "message", "seconds"),
    [
        ({"is_stuck": True}, False, "no worker has got any further for 100 s", 110),
        ({"alive": []}, True, "gave up waiting for a worker after 200 s", 235),
        ({"events": [Event("fatal", ["worker:1"], "a reward is NaN")]}, False, "is NaN", 10),
        ({"events": [Event("failed", ["ps:0"], "ps:0 is given up")]}, False, "ps:0 is given", 10),
        (
            {"events": [Event("failed", [x], "given up") for x in WORKERS]},
            False,
            "no worker is left",
            10,
        ),
        ({"notices": [Notice("worker:7", "fatal", "a broken space")]}, True, "a broken space", 10),
    ],
)
def test_a_run_that_cannot_go_on_fails_and_is_saved(world, fault, spans_machines, message, seconds):
    run = world("stall_timeout=100 wait_timeout=200 steps=1G", spans_machines).at(10, **fault)
    with pytest.raises(RunError, match=message):
        run.master.train()
    assert run.clock.now == pytest.approx(seconds, abs=1)
    assert run.saved().steps == run.state.steps >= 980


def test_one_worker_that_is_given_up_costs_a_warning(world):
    crash = Event("failed", ["worker:1"], "worker:1 is given up", "Traceback\nKeyError")
    run = world("steps=2k").at(5, events=[crash, crash], alive=["worker:0"])
    assert run.master.train() == "steps"
    assert run.display == [
        "warning: worker:1 is given up:\nTraceback\nKeyError",
        "warning: worker:1 is given up: KeyError",
    ]


def test_the_best_checkpoint_outlasts_a_collapse(world):
    run = world("max_time=20").at(5, score=9.0).at(10, score=2.0)
    run.master.train()
    best = run.saved("best_model.h5")
    assert best.best_score == 9 and 5 < best.seconds < 10 < run.saved().seconds


def test_evaluations_pick_the_best_checkpoint_and_outlive_a_failure(world):
    scores, events = iter([3.0, None, 8.0, 5.0, 4.0]), []

    def submit(job):
        step, score = job.run.checkpoint.history.steps, next(scores)
        result = Evaluation([score], [10], step, unfinished=[False])
        events.append(
            Event("done", [job.name], "", result)
            if score
            else Event("failed", [job.name], "", "boom")
        )

    supervisor = SimpleNamespace(
        is_gone=False, submit=submit, poll=lambda: [events.pop() for _ in events[:]]
    )
    run = world("max_time=45 evaluation.every=10", evaluator=supervisor)
    assert run.master.conclude(run.master.train()).eval_return_mean == 4
    assert "warning: an evaluation failed: boom" in run.display
    assert [row["eval/return_mean"] for row in run.rows() if "eval/step" in row] == [3, 8, 5, 4]
    best = run.saved("best_model.h5")
    assert (best.best_score, best.seconds) == (8, pytest.approx(30, abs=1))


def test_a_callback_changes_the_limit_and_the_learning_rate(world):
    run = world("steps=200 optimizer.schedule=constant")
    given = [
        Command("call", ["set_level", [3], {}]),
        Command("set", {"steps": 1000, "optimizer": {"learning_rate": 0.25}}),
    ]
    batches = iter([given])
    run.listener.take_commands = lambda checkpoint: next(batches, [])
    assert run.master.conclude(run.master.train()).steps == 1020
    assert run.commands == given and run.rows()[-1]["learning_rate"] == 0.25


def test_an_error_holds_the_whole_traceback_that_a_warning_has_shown(world):
    cause = "Traceback\nKeyError: 'price'"
    events = [Event(kind, [x], x, cause) for kind in ("restarting", "failed") for x in WORKERS]
    with pytest.raises(RunError, match=f"no worker is left. worker:1:\n{cause}"):
        world("").at(5, events=events).master.train()


def test_hangs_and_stalls_leave_their_stacks_in_the_run_directory(world):
    hang = Event("restarting", ["worker:1"], "worker:1 hung", "too slow", "File maze.py, line 3")
    run = world("stall_timeout=10").at(5, events=[hang]).at(9, is_stuck=True)
    with pytest.raises(RunError, match=r"The stacks of learner:0 are in .*hangs/.*learner-0.txt"):
        run.master.train()
    assert re.search(r"too slow\nThe stacks of worker:1 are in .*worker-1.txt", run.display[0])
    found = {path.read_text() for path in (run.folder / "hangs").iterdir()}
    assert found == {"File maze.py, line 3", "File queues.py, line 7"}


def test_a_slow_rollout_shows_its_steps_and_is_no_stall(world):
    run, shown = world("stall_timeout=10 max_time=40").at(1, is_stuck=True), []
    run.at(1.1, alive=[])
    for second in range(2, 60, 2):
        awaited = "the environment's step or reset (4 s)" * (second > 20)
        run.at(second, notices=[Notice(x, "alive", awaited, second) for x in WORKERS])
    run.display.show = shown.append
    assert run.master.train() == "max_time"
    assert len({x.steps for x in shown}) > 18 and shown[-1].steps == run.saved().steps
    assert str(shown[-2]).endswith("waiting for the environment's step or reset (4 s)")


def test_dropped_episodes_are_counted_and_each_kind_is_shown_once(world):
    faults = ["Traceback\nOSError: lost"] * 9 + ["a reward is NaN or infinite (nan)."] * 3
    run = world("steps=1k").at(2, notices=[Notice("worker:0", "dropped", x) for x in faults])
    run.master.train()
    first, second = run.display
    assert first.endswith("environment:\nTraceback\nOSError: lost") and "NaN" in second
    assert run.rows()[-1]["dropped_episodes"] == 12
