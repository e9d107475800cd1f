"""The user's own Keras torsos."""

import numpy as np
import pytest

import asyncrl
from asyncrl.backend.framework import keras
from asyncrl.errors import InputError
from tests.support.in_process import TOYS, Rig
from tests.support.trajectories import column, trajectory

NETWORKS = "tests.support.own_networks"
OWN = f"env={TOYS}:Counter network={NETWORKS}"


def test_weights_have_the_same_names_however_many_layers_were_made_before():
    settings = f"{OWN}:joined network.kwargs.width=7 network.critic={NETWORKS}:stack"
    first, second = (Rig(settings).layout.shapes for _ in range(2))
    assert first == second
    assert (first["actor/dense/kernel"], first["actor/gain/variable"]) == ((1, 7), (7,))
    assert (first["logits/kernel"], first["value/kernel"]) == ((7, 2), (3, 1))


def test_the_weights_that_a_builder_loads_are_the_first(tmp_path):
    model, file = keras.Sequential([keras.Input([1]), keras.layers.Dense(2)]), "a.weights.h5"
    model.set_weights([np.float32([[7, 8]]), np.float32([1, 2])])
    model.save_weights(tmp_path / file)
    weights = Rig(f"{OWN}:pretrained network.kwargs.file={tmp_path / file}").weights()
    loaded = [x.ravel().tolist() for name, x in weights.items() if "known" in name]
    assert loaded == [[7, 8], [1, 2]] * 2


def test_a_regularizer_counts():
    rig = Rig(f"{OWN}:penalized algo.rollout_length=1 optimizer.max_grad_norm=null")
    rig.set_weights({"actor/lean/kernel": 3})
    zeros = np.zeros((1, 1, 1), np.float32)
    gradient, _ = rig.differentiate(trajectory(zeros, zeros, column(0)))
    assert gradient["actor/lean/kernel"] == 3


@pytest.mark.parametrize(
    ("builder", "message"),
    [
        ("restless", "draws random numbers even when"),
        ("spectral", "assigns to .*/dense/kernel"),
        ("bounded", "with no constraint"),
        ("joined network.kwargs.widht=3", "Did you mean 'width'"),
        ("nothing", "should give a layer, a model, or one tensor"),
        ("ONE", "Name its builder"),
        ("reused", "new layers each time"),
    ],
)
def test_what_workers_could_not_share_is_refused(builder, message):
    with pytest.raises(InputError, match=message):
        Rig(f"{OWN}:{builder}")


def test_a_builder_is_imported_only_if_trusted_or_named(tmp_path):
    path = Rig(f"env=CartPole network={NETWORKS}:joined").save(tmp_path / "model.h5")
    for opener in (asyncrl.load, asyncrl.evaluate):
        with pytest.raises(InputError, match=f"'{NETWORKS}:joined'.*--trust"):
            opener(path)
    for options in ({"trust": True}, {"network": f"{NETWORKS}:joined"}):
        assert asyncrl.load(path, **options).act(np.zeros(4)) in (0, 1)
