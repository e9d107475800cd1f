"""Trying the user's own parts and a warm start once, so that no worker meets a fault in them."""

import numpy as np

from asyncrl.algorithms.lineup import Lineup
from asyncrl.backend.framework import tf
from asyncrl.distributed.shard import Shard
from asyncrl.networks.local import LocalNetworks
from asyncrl.training import snapshots
from asyncrl.training.experience import make_experience
from asyncrl.training.plan import Plan


def rehearse(plan: Plan) -> None:
    lineup, rng = Lineup(plan.settings, plan.problem.policies), np.random.default_rng(0)
    networks = LocalNetworks(lineup.build)
    if plan.donor is not None:
        snapshots.warm_state(plan.donor, lineup, networks)
    lineup.first.noise(1, rng)
    make_experience(lineup, next(iter(lineup.policies)), plan.problem.frame_stack, rng)
    with tf.Graph().as_default():
        shard = Shard("rehearsal", slice(0, 2), "", None)
        shard.update(plan.settings.optimizer, tf.zeros(2), tf.constant(0.0), None)
