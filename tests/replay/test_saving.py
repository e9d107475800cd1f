"""A saved replay: what comes back, and what a fault in its files costs."""

import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.envs.policies import SOLE
from asyncrl.learning.archiving import Archiver
from asyncrl.learning.batches import make_batch_source
from asyncrl.learning.timings import Timings
from asyncrl.master.display import Listener
from asyncrl.master.plan import Plan
from asyncrl.master.saved_replay import keeping_replay
from asyncrl.master.writer import RunWriter
from asyncrl.rl.exploration import Behaviour
from asyncrl.runs.checkpoint import Checkpoint, History, read_checkpoint
from asyncrl.runs.replay_files import ReplayFiles
from asyncrl.runs.replay_records import Record
from tests.support.acting import make_actor
from tests.support.in_process import settle
from tests.support.trajectories import rollout

GAME = "env=Breakout env.frame_size=12 env.max_episode_steps=70"


class Task:
    """One that holds a replay, without a network."""

    def __init__(self, folder, assignments, number=0):
        words = f"algo=dqn algo.n_step=1 algo.rollout_length=5 replay.warmup=40 {assignments}"
        self.settings, problem = settle(words)
        settings, self.warnings, self._assignments = self.settings, [], words
        policies, rng = PolicySet(settings, problem.policies), np.random.default_rng(0)
        self.source = make_batch_source(policies, SOLE, problem.frame_stack, rng)
        self.replay, tasks = self.source._replay, 1 if settings.central else settings.workers
        self.files = ReplayFiles(folder, settings.replay.capacity, tasks, self.warnings.append)
        replica = SimpleNamespace(policies=policies, settings=settings, timings=Timings())
        self.archiver = Archiver(replica, {SOLE: self.source}, self.files, number)
        self.archiver.restore()

    def collect(self, rollouts, seed=0):
        """Returns the number of batches that were due."""
        settings, batches = self.settings, 0
        actors = [
            make_actor(self._assignments, settings.envs_per_worker, 5, seed=seed + worker)
            for worker in range(settings.workers)
        ]
        for serial in range(rollouts):
            for worker, actor in enumerate(actors):
                steps = actor.unroll(Behaviour("softmax"))[0]
                if settings.network.lstm:
                    steps = steps._replace(start_state={"m": steps.actions.T.astype("f")})
                new = rollout(steps, worker, 1000 * (seed + worker) + serial)
                self.archiver.add([new])
                batches += len(list(self.source.batches(new, 0.0)))
            self.archiver.flush(with_priorities=False)
        self.archiver.flush()
        return batches

    def contents(self):
        """What each step that can be sampled gives, by its id."""
        storage, found = self.replay.storage, {}
        for slot in storage.starts.nonzero()[0] if storage.held else []:
            batch = storage.read(slot[None], np.ones(1))
            fields = [
                x
                for field in batch
                for x in (field.values() if isinstance(field, dict) else [field])
            ]
            found[int(storage.ids[slot])] = hash(b"".join(x.tobytes() for x in fields))
        return found


@pytest.mark.parametrize(
    "now",
    [
        "workers=2 envs_per_worker=3",
        "workers=1 envs_per_worker=1",
        "workers=1 envs_per_worker=16",
        "workers=5 envs_per_worker=2",
        "workers=3 envs_per_worker=2 topology=workers",
    ],
)
@pytest.mark.parametrize("env", [GAME, "env=CartPole"])
def test_every_step_comes_back_once_however_the_run_is_laid_out(tmp_path, env, now):
    first = Task(tmp_path, f"{env} replay.capacity=4000 workers=2 envs_per_worker=3")
    first.collect(30)
    numbers = range(3 if "topology" in now else 1)
    later = [Task(tmp_path, f"{env} replay.capacity=4000 {now}", number) for number in numbers]
    shares, wanted = [task.contents() for task in later], first.contents()
    assert {k: x for share in shares for k, x in share.items()} == wanted and len(wanted) > 850
    assert list(map(len, shares)) == pytest.approx(
        [len(wanted) / len(shares)] * len(shares), rel=0.1
    )
    assert later[0].collect(10, seed=7) > 0 and shares[0].items() < later[0].contents().items()


def test_a_full_replay_keeps_its_newest_steps_and_its_disk_is_bounded(tmp_path):
    first = Task(tmp_path, "env=CartPole replay.capacity=2400 workers=2 envs_per_worker=3")
    first.collect(200)
    assert len(list(tmp_path.iterdir())) in (16, 17)
    for layout, least in (("workers=2 envs_per_worker=3", 0.98), ("envs_per_worker=4", 0.85)):
        found = Task(tmp_path, f"env=CartPole replay.capacity=2400 {layout}").contents()
        assert len(found.items() & first.contents().items()) > least * len(first.contents())


def test_sequences_come_back_with_their_states_and_their_burn_in(tmp_path):
    words = "env=CartPole network.lstm=true algo.burn_in=2 workers=2 envs_per_worker=2"
    first = Task(tmp_path, words)
    first.collect(12)
    assert Task(tmp_path, words).contents() == first.contents() != {}


def test_priorities_come_back_and_newer_steps_get_the_highest(tmp_path):
    def priorities(task):
        saved = task.source.priorities()
        return dict(zip(saved["ids"].tolist(), saved["values"].tolist(), strict=True))

    first = Task(tmp_path, "env=CartPole replay=prioritized workers=2 envs_per_worker=3")
    first.collect(4)
    slots = first.replay.storage.starts.nonzero()[0]
    first.replay.update_priorities(slots, np.random.default_rng(0).uniform(2, 9, len(slots)))
    first.archiver.flush()
    wanted, kept = priorities(first), (tmp_path / "priorities-0").read_bytes()
    first.collect(2, seed=5)
    (tmp_path / "priorities-0").write_bytes(kept)
    wanted = dict.fromkeys(priorities(first), max(wanted.values())) | wanted
    later = Task(tmp_path, "env=CartPole replay=prioritized envs_per_worker=2")
    assert priorities(later) == pytest.approx(wanted, rel=1e-5)


def test_a_custom_replay_is_told_of_the_saved_steps(tmp_path):
    Task(tmp_path, "env=CartPole envs_per_worker=2").collect(10)
    later = Task(tmp_path, "env=CartPole envs_per_worker=2 replay=examples.own_parts:FavourRecent")
    assert len(set(later.replay.sample(500, 1.0)[0].tolist())) > 50


@pytest.mark.parametrize("place", [0, 17, 40, 0.5, "cut"])
def test_damage_costs_a_warning_and_part_of_one_file(tmp_path, place):
    words = "env=CartPole replay.capacity=640 envs_per_worker=2"
    first = Task(tmp_path, words)
    first.collect(20)
    data = bytearray((path := tmp_path / "steps-00000002").read_bytes())
    if place == "cut":
        del data[-3:]
    else:
        data[int(place * len(data)) if place == 0.5 else place] ^= 1
    path.write_bytes(data)
    later = Task(tmp_path, words)
    assert later.contents().items() < first.contents().items() and len(later.contents()) > 140
    assert [x.partition(":")[0] for x in later.warnings] == [f"{path} is damaged"]


def test_another_runs_files_are_left_out(tmp_path, caplog):
    Task(tmp_path, "env=Acrobot").collect(3)
    later = Task(tmp_path, "env=CartPole")
    assert later.contents() == {} and "do not fit this run's replay" in caplog.text
    assert later.collect(10) > 0


def test_a_nearly_full_disk_costs_one_warning_and_no_saved_step(tmp_path, monkeypatch):
    first = Task(tmp_path, "env=CartPole envs_per_worker=2")
    first.collect(3)
    saved = first.contents()
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=10**12, free=10**8))
    first.collect(3, seed=5)
    [warning] = first.warnings
    assert "nearly full" in warning and Task(tmp_path, "env=CartPole").contents() == saved


def opened(run, before, now="", steps=5000):
    """The warnings of a master that resumes."""
    (old, _), (new, problem) = (settle(f"env=CartPole algo=dqn {x}") for x in (before, now))
    plan, warnings = (
        Plan(
            new, problem, Checkpoint(old, {SOLE: problem.policies[SOLE]}, History(steps=steps), {})
        ),
        [],
    )
    writer = RunWriter(run, SimpleNamespace(warn=warnings.append, note=id), Listener())
    with keeping_replay(plan, writer):
        return writer, plan.restored, warnings


def fill(run, files=5):
    archive = ReplayFiles(run / "saved_replay", 16_000, 1, pytest.fail)
    for serial in range(files):
        archive.write(Record(0, serial, 1000, b"steps").to_bytes())


def test_missing_files_are_noticed(tmp_path):
    assert "holds 0 of the last 5,000 steps" in opened(tmp_path, "")[2][0]
    assert opened(tmp_path, "replay.save=false")[2] == []
    fill(tmp_path)
    assert opened(tmp_path, "")[2] == []
    (tmp_path / "saved_replay/steps-00000003").unlink()
    assert "holds 4,000 of" in opened(tmp_path, "envs_per_worker=1")[2][0]


@pytest.mark.parametrize("change", ["env.kwargs.sutton_barto_reward=true", "env.clip_rewards=true"])
def test_steps_of_another_environment_are_kept_but_not_used(tmp_path, change):
    fill(tmp_path)
    writer, _, [warning] = opened(tmp_path, "", change)
    assert writer.replay.steps == 0 and "other settings" in warning
    assert len(list((tmp_path / "saved_replay.step-000000005000").iterdir())) == 5


def test_the_oldest_steps_give_way_to_a_checkpoint(tmp_path, monkeypatch):
    def write_atomically(path, data, like):
        if len(list((tmp_path / "saved_replay").iterdir())) > 3:
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        path.write_bytes(data)

    fill(tmp_path)
    writer, checkpoint, warnings = opened(tmp_path, "")
    monkeypatch.setattr("asyncrl.runs.checkpoint.write_atomically", write_atomically)
    writer.save_latest(checkpoint, last_chance=True)
    writer.show_warnings()
    assert read_checkpoint(tmp_path / "saved_model.h5").history.steps == 5000
    assert min(x.name for x in (tmp_path / "saved_replay").iterdir()) == "steps-00000003"
    assert len(warnings) == 1 and "give way to a checkpoint" in warnings[0]


def test_the_steps_are_as_private_as_the_checkpoint(tmp_path):
    (tmp_path / "saved_model.h5").touch(0o600)
    fill(tmp_path)
    assert {x.stat().st_mode & 0o777 for x in (tmp_path / "saved_replay").iterdir()} == {0o600}
