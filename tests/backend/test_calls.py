import numpy as np

from asyncrl.backend.calls import Traced, session_config
from asyncrl.backend.framework import tf


def test_a_traced_function_takes_nests_of_any_batch_size():
    session = tf.compat.v1.Session(graph=tf.Graph(), config=session_config())
    traced = Traced(session, lambda x, k: {"sum": x["a"] * k + x["b"], "same": x["a"]})
    for size in (1, 3):
        result = traced({"b": np.ones(size), "a": np.full(size, 2.0)}, np.array(10.0))
        assert {k: v.tolist() for k, v in result.items()} == {
            "sum": [21] * size,
            "same": [2] * size,
        }
