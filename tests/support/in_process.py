"""The real acting and learning loops, with the parameter store in a local session."""

import copy
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from asyncrl.algorithms.policy_set import PolicySet
from asyncrl.backend.framework import keras
from asyncrl.config.layers import merge, parse_assignment, read_layer
from asyncrl.distributed.ps_client import ParameterStore
from asyncrl.distributed.ps_ops import StoreSpec
from asyncrl.distributed.queues import RolloutQueue
from asyncrl.distributed.rpc import LocalSession
from asyncrl.envs.factory import make_batch
from asyncrl.envs.inspection import problem
from asyncrl.envs.policies import SOLE
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.learning.actor import Actor
from asyncrl.learning.batches import make_batch_sources
from asyncrl.learning.budget import Budget
from asyncrl.learning.learner import Learner
from asyncrl.learning.normalizers import Normalizers
from asyncrl.learning.replica import Replica
from asyncrl.learning.snapshots import initial_state, named_arrays, restored_state
from asyncrl.runs.checkpoint import Checkpoint, History, read_checkpoint, write_checkpoint
from asyncrl.tasks.learner import CentralLearner
from asyncrl.tasks.worker import CentralActor, Worker
from tests.support.acting import TOYS  # noqa: F401  (for the tests)
from tests.support.commands import DEADLINE
from tests.support.trajectories import rollout

RAW = "env.normalize_observations=false env.normalize_rewards=false"
"""For arithmetic that is checked against literal values."""


def local_store(sizes, targets, optimizer, shards=1, normalizer_size=0):
    spec = StoreSpec(sizes, targets, optimizer, normalizer_size)
    return ParameterStore(LocalSession(), [""] * shards, "test", spec)


def settle(assignments, config=None):
    """The settings that are spelt as for --set, and their problem."""
    given = read_layer(config)
    given = merge(given, *map(parse_assignment, f"workers=1 {assignments}".split()))
    return problem.settle(given, lambda settings: problem.inspect_env(settings.env))


class Rig:
    """One worker's parts, from settings spelt as for --set."""

    def __init__(self, assignments, config=None):
        self.settings, self.problem = settle(assignments, config)
        keras.utils.set_random_seed(self.settings.seed)
        self.policies = policies = PolicySet(self.settings, self.problem.policies)
        self.algorithm, self.spaces = policies.first, policies.first.spaces
        self._replica = Replica(policies, np.random.default_rng(self.settings.seed), learns=True)
        self.networks = self._replica.networks
        self.layout = self.networks.layouts.get(self.algorithm.value_group)
        spec = StoreSpec.of(policies, self.networks)
        self.store = ParameterStore(LocalSession(), [""], "test", spec)
        self.store.restore(initial_state(policies, self.networks))

    def replica(self):
        """With the rig's networks, and with normalizers of its own."""
        replica = copy.copy(self._replica)
        replica.networks, replica.normalizers = (
            self.networks,
            Normalizers(self.policies, self.networks),
        )
        return replica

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

    def differentiate(self, batch, version=0):
        """Each group's last gradient by name, and the statistics. Nothing is applied."""
        experience = SimpleNamespace(batches=lambda *_: [batch], set_priorities=id, held=None)
        learner, gradients = Learner(self.replica(), {SOLE: experience}), {}
        for group, gradient, _ in learner.updates([rollout(batch)._replace(version=version)], 0.0):
            gradients |= self.networks.layouts[group].split(gradient)
        return gradients, learner.statistics

    def train(self, archive=None):
        """Run to the step limit, and return the reports."""
        settings, budget = self.settings, Budget(self.settings)
        with closing(make_batch(settings.env, settings.envs_per_worker)) as envs:
            replica, rng = self.replica(), np.random.default_rng([settings.seed, 1])
            self.sources = sources = make_batch_sources(replica, self.problem.frame_stack)
            if not settings.central:
                Worker(Actor(0, replica, envs, rng), sources, archive).train(self.store, budget)
                return self.store.take_reports()
            queue = RolloutQueue(LocalSession(), "test", settings.queue_size + 1)
            acting = Replica(self.policies, np.random.default_rng(settings.seed), learns=False)
            actor = CentralActor(Actor(0, acting, envs, rng), lambda generation: queue)
            learner = CentralLearner(replica, sources, lambda generation: queue, archive)
            with ThreadPoolExecutor() as pool:
                roles = [pool.submit(role.train, self.store, budget) for role in (actor, learner)]
                wait(roles, DEADLINE, FIRST_EXCEPTION)
                self.store.heartbeat(0.0, stop=True)
                for role in roles:
                    role.result()
        return self.store.take_reports()

    def statistics(self):
        """Of the last update of a training."""
        return [report.statistics for report in self.train() if report.statistics][-1]

    def outputs(self, observations, *more, group=None):
        group = group or self.algorithm.value_group
        self.networks.load(group, self.store.pull(group).weights)
        self.networks.set_noise(None)
        apply = partial(self.algorithm.apply, self.networks.online[group])
        return self.networks.trace(apply)(observations, *more)

    def checkpoint(self, **history):
        state = self.store.snapshot()
        arrays = named_arrays(state, self.networks)
        normalizers = self.policies.normalizers.split(state.normalizers)
        return Checkpoint(
            self.settings, self.problem.policies, History(**history), arrays, normalizers
        )

    def save(self, path, **history):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_checkpoint(path, self.checkpoint(**history))
        return path

    def check_training(self, path):
        """Train and save. Every group must have moved, and the file must act as the rig does."""
        before = self.store.snapshot().groups
        self.train()
        checkpoint = read_checkpoint(self.save(path))
        restored = restored_state(checkpoint, self.policies, self.networks).groups
        for name, group in self.store.snapshot().groups.items():
            assert (group.vectors["weights"] != before[name].vectors["weights"]).any()
            np.testing.assert_equal(restored[name].vectors, group.vectors)
            self.networks.load(name, group.vectors["weights"])
        self.replica().join(self.store)
        self.networks.set_noise(None)
        name, algorithm = next(iter(self.policies.algorithms.items()))
        online, rows = self.networks.of(name)[0], algorithm.spaces.width
        with closing(make_batch(self.settings.env, 1)) as envs:
            seen = envs.reset([0])[name]
        forward = self.networks.trace(partial(algorithm.policy, online))
        wanted = forward(seen, algorithm.initial_state(online, rows))
        loaded = TrainedPolicies(checkpoint, None, None).start(name, rows, np.random.default_rng(0))
        loaded.act(seen)
        for key, x in (loaded.outputs | loaded.state).items():
            assert x == pytest.approx(wanted[key], rel=1e-5, abs=1e-7)
