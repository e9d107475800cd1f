from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from asyncrl.backend.framework import tf
from asyncrl.config.settings import OptimizerSettings
from asyncrl.distributed import rpc
from asyncrl.distributed.messages import Report
from asyncrl.distributed.rpc import Unreachable
from asyncrl.learning.state import VECTORS, GroupState, SharedState
from tests.support.in_process import local_store


def group(weight, updates=0, **more):
    values = {"weights": weight, "first_moment": 0, "second_moment": 0, **more}
    return GroupState({name: np.float32([value]) for name, value in values.items()}, updates)


def single(**optimizer):
    store = local_store({"main": 1}, {}, OptimizerSettings(**optimizer))
    store.restore(SharedState({"main": group(1)}))
    return store


def push(store, gradient, rate=0.1, staleness=0):
    version = [store.pull("main").version[0] - staleness]
    return float(store.push("main", np.float32([gradient]), version, rate, 0, 0).weights[0])


def test_adam():
    store = single(name="adam", beta1=0.5, beta2=0.75, epsilon=1e-12)
    assert push(store, 2) == pytest.approx(0.9)  # The first step is the learning rate.
    # m = -1.5 and v = 4.75; corrected, -2 and 76/7.
    assert push(store, -4, rate=1) == pytest.approx(0.9 + 2 / (76 / 7) ** 0.5)


def test_rmsprop():
    store = single(name="rmsprop", beta2=0.75, epsilon=1e-12)
    assert push(store, 2) == pytest.approx(0.9)  # The mean square is 1; corrected, 4.
    assert push(store, -1) == pytest.approx(0.9 + 0.1 * (7 / 16) ** 0.5)  # 1; corrected, 16/7.


@pytest.mark.parametrize(
    ("tolerance", "staleness", "step"),
    [(4, 0, 0.1), (4, 4, 0.1), (4, 5, 0.08), (4, 32, 0.0125), (None, 32, 0.1)],
)
def test_a_stale_gradient_takes_a_smaller_step(tolerance, staleness, step):
    store = single(epsilon=1e-12, staleness_tolerance=tolerance)
    assert push(store, 2, staleness=staleness) == pytest.approx(1 - step, abs=1e-5)


@pytest.mark.parametrize("shards", [2, 3, 7])
def test_the_number_of_servers_changes_nothing(shards):
    """Five weights, so that with seven servers some hold none."""
    rng = np.random.default_rng(0)
    roles = ("weights", "first_moment", "second_moment", "target")
    state = SharedState({"main": GroupState({r: rng.random(5, np.float32) for r in roles}, 9)})
    gradients = rng.standard_normal((4, 5), np.float32)
    results = []
    for count in (1, shards):
        store = local_store({"main": 5}, {"main": 0.25}, OptimizerSettings(beta1=0.5), count)
        store.restore(state)
        for gradient in gradients:
            store.sync_targets()
            reply = store.push("main", gradient, [0] * count, 0.1, 2, 1)
        assert (reply.version, reply.status[:3]) == ((13,) * count, (8, 4, 13))
        results.append({"reply": reply.weights, **store.snapshot().groups["main"].vectors})
    for role, vector in results[0].items():
        assert results[1][role] == pytest.approx(vector, rel=1e-5)


def test_a_soft_target_follows_each_update():
    store = local_store({"main": 1}, {"main": 0.25}, OptimizerSettings(epsilon=1e-12))
    store.restore(SharedState({"main": group(1, target=5)}))
    assert push(store, 2, rate=4) == pytest.approx(-3, abs=1e-3)
    assert store.pull("main", "target").weights == pytest.approx([3], abs=1e-3)


@pytest.mark.parametrize("shards", [1, 3])
def test_a_learner_publishes_the_vectors_that_it_names_and_every_count(shards):
    store = local_store({"a": 4, "b": 2}, {}, OptimizerSettings(), shards)
    zeros = {g: dict.fromkeys(VECTORS, np.zeros(n, "f")) for g, n in (("a", 4), ("b", 2))}
    store.restore(SharedState({g: GroupState(vectors) for g, vectors in zeros.items()}, steps=9))
    new = {"a": GroupState({"weights": np.float32([1, 2, 3, 4])}, 5), "b": GroupState({}, 6)}
    assert store.publish(new, target_step=7)[:4] == (9, 0, 11, 7)
    weights, version, status = store.pull("a", steps=2, episodes=1)
    assert (weights.tolist(), version, status[:2]) == ([1, 2, 3, 4], (5,) * shards, (11, 1))
    assert not store.snapshot().groups["b"].vectors["weights"].any()
    store.discard()
    with pytest.raises(Unreachable):
        store.publish(new, 7)


def test_an_empty_store_gives_no_snapshot_and_takes_no_push():
    store = single()
    store.discard()
    assert not store.is_ready()
    with pytest.raises(Unreachable):
        store.snapshot()
    with pytest.raises(Unreachable):
        store.push("main", np.float32([1]), [0], 0.1, 1, 0)


def test_a_restored_store_goes_on_as_the_original_does():
    original, copy = single(beta1=0.9), single(beta1=0.9)
    for gradient in (1, -3, 2):
        push(original, gradient)
    copy.restore(original.snapshot())
    assert push(copy, 5) == push(original, 5)


def test_groups_have_their_own_state_and_share_the_counters():
    store = local_store({"actor": 1, "critic": 1}, {"critic": 0}, OptimizerSettings())
    assert not store.is_ready()
    groups = {"actor": group(1, updates=2), "critic": group(2, target=7)}
    store.restore(SharedState(groups, steps=2**40, episodes=3, target_step=5, seconds=1.5))
    assert store.is_ready()
    weights, version, status = store.push("critic", np.float32([1]), [0], 0.5, 1, 2)
    assert (version, status[:6]) == ((1,), (2**40 + 1, 5, 3, 5, 1.5, False))
    assert weights == pytest.approx([1.5], abs=1e-3)
    assert (store.pull("actor")[0], store.pull("critic", "target")[0]) == (1, 7)
    assert store.sync_targets().target_step == 2**40 + 1
    assert store.pull("critic", "target")[0] == weights
    store.heartbeat(9.0, stop=True)
    assert store.count(1, 1)[:2] + store.count(0, 0)[4:6] == (2**40 + 2, 6, 9.0, True)


def test_no_count_is_lost_between_threads():
    store = single()
    push(store, 0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.push("main", np.float32([1]), [0], 0.1, 3, 1), range(800)))
    assert store.count(0, 0)[:3] == (2400, 800, 801)


def test_no_moments_are_lost_between_threads():
    store = local_store({"main": 1}, {}, OptimizerSettings(), normalizer_size=3000)
    store.restore(SharedState({"main": group(1)}, normalizers=np.zeros(3000)))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: store.merge_moments(np.tile([1.0, x % 2, 0], 1000)), range(800)))
    assert store.snapshot().normalizers[-3:] == pytest.approx([800, 0.5, 0.25])


def test_reports_are_taken_once_in_order_and_without_waiting():
    store = single()
    store.report(Report("worker:0", 0.5))
    store.report(Report("ü"))
    assert [report[:2] for report in store.take_reports()] == [("worker:0", 0.5), ("ü", None)]
    assert store.take_reports() == []


def test_only_a_request_that_was_refused_before_it_ran_is_sent_again(monkeypatch):
    store, bind, refusals = single(), rpc.bind, []

    def bind_with_refusals(*graph):
        call = bind(*graph)

        def refusing(*arrays):
            if refusals:
                message = f"The same {refusals.pop()} request was received twice."
                raise tf.errors.AbortedError(None, None, message)
            return call(*arrays)

        return refusing

    monkeypatch.setattr(rpc, "bind", bind_with_refusals)
    refusals += ["RunGraph (Worker)", "RunCallable (Master)"]
    assert store.count(7, 1)[:2] == (7, 1)
    for refused in (["RecvTensor (GrpcWorker)"], ["RunGraph (Worker)"] * 5):
        refusals += refused
        with pytest.raises(Unreachable, match="received twice"):
            store.count(7, 1)
