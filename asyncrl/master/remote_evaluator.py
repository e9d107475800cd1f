"""A cluster's evaluator task, and the master's side of it. They meet at `ps:0`."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from asyncrl import timeouts
from asyncrl.backend.process import hide_gpus, preload_tensorflow
from asyncrl.distributed.cluster import EVALUATOR_TASK, PS, Cluster
from asyncrl.distributed.messages import Assignment, Notice
from asyncrl.distributed.rendezvous import EVALUATOR, ORDER, ORDER_ID, Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.errors import RunError
from asyncrl.evaluation.episodes import Evaluation
from asyncrl.master.servers import watched
from asyncrl.processes.deadlines import Stopwatch, Waiting
from asyncrl.processes.signals import StopSignals
from asyncrl.processes.supervisor import Event, Job, Supervisor, closing_all
from asyncrl.tasks.connection import TaskContext
from asyncrl.tasks.evaluator import EvaluationJob, carry_out

_LONGEST_SILENCE = 15.0


class RemoteEvaluations:
    """Has the evaluator task compute the scores. While it is away, the master's machine does."""

    def __init__(
        self, here: Supervisor, cluster: Cluster, assignment: Assignment, say: Callable[[str], None]
    ) -> None:
        self.is_present = False
        self._here, self._assignment, self._say = here, assignment, say
        self._server = Rendezvous(cluster, PS)
        self._silence, self._since_asked = Stopwatch(), Stopwatch()
        self._answer: Any = None
        self._ordered: tuple[str, Job] | None = None

    @property
    def is_gone(self) -> bool:
        return self._here.is_gone

    def submit(self, job: Job) -> None:
        if self.is_present and job.name == "score" and isinstance(job.run, EvaluationJob):
            with suppress(Unreachable):
                self._ask(self._server.write, ORDER, job.run.to_order(self._assignment))
                self._ask(self._server.write, ORDER_ID, order_id := uuid.uuid4().hex)
                self._ordered = (order_id, job)
                self._silence.reset()
                return
        self._here.submit(job)

    def poll(self) -> list[Event]:
        events = self._here.poll()
        if self._since_asked.read() > timeouts.REPORT:
            with suppress(Unreachable):
                events += self._hear(self._ask(self._server.read, EVALUATOR))
            self._since_asked.reset()
        if self.is_present and self._silence.read() > _LONGEST_SILENCE:
            self.is_present = False
            self._say(f"{EVALUATOR_TASK} is silent, so the master evaluates until it is back.")
            if self._ordered is not None:
                self._here.submit(self._ordered[1])
                self._ordered = None
        return events

    def _hear(self, answer: Any) -> list[Event]:
        """An evaluator that does not take up the latest order counts as silent."""
        if answer is None or answer == self._answer:
            return []
        _, order_id, event = self._answer = answer
        if self._ordered is not None and order_id != self._ordered[0]:
            return []
        self._silence.reset()
        if not self.is_present:
            self.is_present = True
            self._say(f"{EVALUATOR_TASK} has joined.")
        if self._ordered is None or event is None:
            return []
        self._ordered, event = None, Event(*event)
        return [
            event._replace(detail=Evaluation(**event.detail)) if event.kind == "done" else event
        ]

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        return watched(partial(method, *arguments), [self._server])


def run_evaluator(context: TaskContext, signals: StopSignals) -> None:
    """Evaluate what the master orders, until the run has ended or a signal comes."""
    preload_tensorflow()
    with closing_all(supervisor := Supervisor.of([])):
        hide_gpus(from_everything=True)
        task, waiting = _EvaluatorTask(context, supervisor), Waiting(context.say)
        while signals.received is None and not task.has_ended:
            try:
                if watched(task.take_turn, [task.server]):
                    waiting = Waiting(context.say, timeouts.QUIET_WAIT)
                waiting.note(context.cluster.describe_master(), "it is silent", task.wait_timeout)
                time.sleep(timeouts.REPORT)
            except Unreachable as error:
                waiting.pause(error.whom, error.why, task.wait_timeout)


class _EvaluatorTask:
    def __init__(self, context: TaskContext, supervisor: Supervisor) -> None:
        self.server = Rendezvous(context.cluster, PS)
        self.has_ended, self.wait_timeout = False, context.wait_timeout or timeouts.WAIT
        self._context, self._supervisor = context, supervisor
        self._lease: Any = None
        self._order_id: str | None = None
        self._event: Event | None = None
        self._is_busy = False

    def take_turn(self) -> bool:
        """Returns whether there is work, or news from the master."""
        before, lease = self._lease, self.server.lease()
        if lease is not None and lease.ended:
            self.has_ended = True
            self.server.send(Notice(str(EVALUATOR_TASK), "left"))
            if lease.error is not None:
                raise RunError(lease.error)
        if lease is None or lease.generation is None or self.has_ended:
            return False
        if before is None and self.server.assignment().settings.evaluation.every is None:
            self._context.say("This run has no evaluations. Its master needs --eval-every.")
        self._lease, self.wait_timeout = lease, self._context.wait_timeout or lease.wait_timeout
        for event in self._supervisor.poll():
            self._event, self._is_busy = event._replace(jobs=["score"]), False
            if event.kind == "done":
                result = Evaluation(**event.detail)
                self._context.say(f"Step {result.step:,} scores {result.mean:g}.")
        if not self._is_busy and (wanted := self.server.read(ORDER_ID)) not in (
            None,
            self._order_id,
        ):
            run = partial(carry_out, self.server.read(ORDER))
            self._supervisor.submit(Job("score", "asyncrl-score", run, restarts=False))
            self._order_id, self._event, self._is_busy = wanted, None, True
        self.server.write(EVALUATOR, [uuid.uuid4().hex, self._order_id, self._event])
        return self._is_busy or lease != before
