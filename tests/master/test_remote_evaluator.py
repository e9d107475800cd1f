"""The master's side of an evaluator task, on a fake clock."""

from types import SimpleNamespace
from unittest.mock import Mock

from asyncrl.distributed.rendezvous import EVALUATOR, ORDER_ID
from asyncrl.master import remote_evaluator
from asyncrl.processes.supervisor import Job
from asyncrl.tasks.evaluator import EvaluationJob


def test_the_master_evaluates_while_the_task_is_away(clock, monkeypatch):
    board, said, here = {}, [], Mock(poll=list)
    server = SimpleNamespace(read=board.get, write=board.__setitem__)
    monkeypatch.setattr(remote_evaluator, "Rendezvous", lambda *_: server)
    monkeypatch.setattr(remote_evaluator, "watched", lambda call, _: call())
    evaluations = remote_evaluator.RemoteEvaluations(here, None, None, said.append)
    job = Job("score", "", Mock(EvaluationJob))

    def wait(seconds, answer=None):
        events = []
        for _ in range(seconds):
            clock.now += 1
            board.update({EVALUATOR: [clock.now, *answer]} if answer else {})
            events += evaluations.poll()
        return events

    evaluations.submit(job)
    assert here.submit.call_count == 1
    wait(1, [None, None])
    evaluations.submit(job)
    assert wait(60, [board[ORDER_ID], None]) == []
    done = ["done", ["score"], "", {"returns": [3, 5], "lengths": [1, 1], "step": 9}]
    [event] = wait(5, [board[ORDER_ID], done])
    assert event.detail.mean == 4 and here.submit.call_count == 1
    evaluations.submit(job)
    assert wait(20) == [] and here.submit.call_count == 2
    assert said == [
        "evaluator:0 has joined.",
        "evaluator:0 is silent, so the master evaluates until it is back.",
    ]
