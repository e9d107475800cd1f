import numpy as np
import pytest

from asyncrl.backend.calls import Traced, session_config
from asyncrl.backend.framework import tf
from tests.support.in_process import Rig


@pytest.fixture(params=["bound callable", "public fallback"])
def either_way(request, monkeypatch):
    if request.param == "public fallback":
        owner = tf.compat.v1.Session.__mro__[1]
        monkeypatch.delattr(owner, "_make_callable_from_options")


def test_a_traced_function_takes_nests_of_any_batch_size(either_way):
    session = tf.compat.v1.Session(graph=tf.Graph(), config=session_config())
    traced = Traced(session, lambda x, k: {"sum": x["a"] * k + x["b"], "same": x["a"]})
    for size in (1, 3):
        result = traced({"b": np.ones(size), "a": np.full(size, 2.0)}, np.array(10.0))
        assert {k: v.tolist() for k, v in result.items()} == {
            "sum": [21] * size,
            "same": [2] * size,
        }


def test_training_works(either_way):
    rig = Rig("env=CartPole algo=dqn replay=none steps=2k")
    before = rig.weights()["value/kernel"]
    assert rig.train()[-1]["statistics"]["q_loss"] > 0
    assert not np.array_equal(rig.weights()["value/kernel"], before)
