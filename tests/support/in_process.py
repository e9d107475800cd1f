"""The real acting and learning loops, with the parameter store in a local session."""

from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np

from asyncrl.algorithms.lineup import Lineup
from asyncrl.backend.calls import session_config
from asyncrl.backend.framework import keras, tf
from asyncrl.config.files import read_config
from asyncrl.config.layers import merge, parse_assignment, to_layer
from asyncrl.distributed.conveyor import Conveyor
from asyncrl.distributed.remote import Remote
from asyncrl.distributed.store import ParameterStore
from asyncrl.envs import problem
from asyncrl.envs.factory import make_batch
from asyncrl.envs.policies import SOLE
from asyncrl.networks.local import LocalNetworks
from asyncrl.runs.checkpoint import Checkpoint, History, write_checkpoint
from asyncrl.training import snapshots
from asyncrl.training.budget import Budget
from asyncrl.training.central import CentralActor, CentralLearner
from asyncrl.training.explorer import Explorer
from asyncrl.training.kit import make_kit
from asyncrl.training.learning import Learner
from asyncrl.training.worker import Worker
from tests.support.acting import TOYS  # noqa: F401  (for the tests)
from tests.support.commands import DEADLINE
from tests.support.trajectories import rollout

RAW = "env.normalize_observations=false env.normalize_rewards=false"
"""For arithmetic that is checked against literal values."""


class SharedRemote(Remote):
    """One local session in place of the servers. It outlasts each of its users."""

    def __init__(self):
        super().__init__(tf.compat.v1.Session(graph=tf.Graph(), config=session_config()))

    def abandon(self):
        pass


def local_store(sizes, targets, optimizer, shards=1, normalizer_size=0):
    devices = [""] * shards
    return ParameterStore(
        SharedRemote(), devices, "test", sizes, targets, optimizer, normalizer_size
    )


def settle(assignments, config=None):
    """The settings that are spelt as for --set, and their problem."""
    given = to_layer(read_config(config)) if config else {}
    given = merge(given, *map(parse_assignment, f"workers=1 {assignments}".split()))
    return problem.settle(given, lambda settings: problem.inspect_env(settings.env))


class Rig:
    """One worker's parts, from settings spelt as for --set."""

    def __init__(self, assignments, config=None):
        self.settings, self.problem = settle(assignments, config)
        keras.utils.set_random_seed(self.settings.seed)
        self.lineup = lineup = Lineup(self.settings, self.problem.policies)
        self.algorithm, self.spaces = lineup.first, lineup.first.spaces
        self.networks = LocalNetworks(lineup.build, lineup.targets, seed=0)
        self.layout = self.networks.layouts.get(self.algorithm.value_group)
        sizes = {group: layout.size for group, layout in self.networks.layouts.items()}
        optimizer = self.settings.optimizer
        self.store = local_store(sizes, lineup.targets, optimizer, 1, lineup.normalizers.size)
        self.store.restore(snapshots.initial_state(lineup, self.networks))

    def kit(self, networks=None, stream=0):
        rng = np.random.default_rng([self.settings.seed, stream])
        return make_kit(self.lineup, networks or self.networks, rng, self.problem.frame_stack)

    def set_weights(self, values, target=None):
        """To zero, except for these named arrays."""
        state, unused = self.store.snapshot(), {*values, *(target or {})}
        for group, layout in self.networks.layouts.items():
            vectors = state.groups[group].vectors
            for role, given in (("weights", values), ("target", target or values)):
                if role in vectors:
                    arrays = layout.split(np.zeros(layout.size, np.float32))
                    for name in given.keys() & arrays.keys():
                        arrays[name][...] = given[name]
                    vectors[role] = layout.join(arrays)
                    self.networks.load(group, vectors[role], target=role == "target")
            unused -= layout.shapes.keys()
        assert not unused
        self.store.restore(state)

    def weights(self):
        return self.layout.split(self.store.pull(self.algorithm.value_group).weights)

    def differentiate(self, batch):
        """Each group's last gradient by name, and the statistics. Nothing is applied."""
        experience = SimpleNamespace(batches=lambda *_: [batch], set_priorities=id, held=None)
        learner, gradients = Learner(self.kit(), {SOLE: experience}), {}
        for group, gradient, _ in learner.updates([rollout(batch)], 0.0):
            gradients |= self.networks.layouts[group].split(gradient)
        return gradients, learner.statistics

    def train(self):
        """Run to the step limit, and return the reports."""
        settings, budget = self.settings, Budget(self.settings)
        with closing(make_batch(settings.env, settings.envs_per_worker)) as envs:
            own = self.kit(LocalNetworks(self.lineup.build, seed=1) if settings.central else None)
            explorer = Explorer(0, own, envs)
            if not settings.central:
                Worker(explorer, own).train(self.store, budget)
                return self.store.take_reports()
            conveyor = Conveyor(SharedRemote(), "test", settings.queue_size + 1)
            actor = CentralActor(explorer, own, lambda epoch: conveyor)
            learner = CentralLearner(self.kit(stream=1), lambda epoch: conveyor)
            with ThreadPoolExecutor() as pool:
                roles = [pool.submit(role.train, self.store, budget) for role in (actor, learner)]
                wait(roles, DEADLINE, FIRST_EXCEPTION)
                self.store.announce(0.0, stop=True)
                for role in roles:
                    role.result()
        return self.store.take_reports()

    def statistics(self):
        """Of the last update of a training."""
        return [report["statistics"] for report in self.train() if report["statistics"]][-1]

    def outputs(self, observations, *more, group=None):
        group = group or self.algorithm.value_group
        self.networks.load(group, self.store.pull(group).weights)
        self.networks.set_noise(None)
        apply = partial(self.algorithm.apply, self.networks.online[group])
        return self.networks.trace(apply)(observations, *more)

    def checkpoint(self, **history):
        state = self.store.snapshot()
        arrays = snapshots.named_arrays(state, self.networks.layouts)
        normalizers = self.lineup.normalizers.split(state.normalizers)
        return Checkpoint(
            self.settings, self.problem.policies, History(**history), arrays, normalizers
        )

    def save(self, path, **history):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(path, self.checkpoint(**history))
        return path
