"""A parameter server's main function. It serves until the run has ended and its tasks know that."""

import time

from asyncrl import timeouts
from asyncrl.config.settings import PS_THREADS
from asyncrl.distributed.cluster import EVALUATOR_TASK, PS, Task
from asyncrl.distributed.messages import Lease
from asyncrl.distributed.rendezvous import EVALUATOR, Rendezvous
from asyncrl.distributed.rpc import Unreachable
from asyncrl.distributed.server import start_server
from asyncrl.errors import RunError
from asyncrl.processes.deadlines import Stopwatch, Waiting
from asyncrl.processes.heartbeat import Heartbeat
from asyncrl.tasks.connection import TaskContext


def run_ps(context: TaskContext, task: Task, heartbeat: Heartbeat) -> str:
    heartbeat.start()
    start_server(
        context.cluster, task, context.resources.get("ps_threads", PS_THREADS), context.say
    )
    rendezvous = Rendezvous(context.cluster, task)
    rendezvous.create()
    lease = _serve(context, rendezvous)
    staying, watch = set(map(str, context.cluster.members if task == PS else [])), Stopwatch()
    if rendezvous.read(EVALUATOR) is not None:
        staying.add(str(EVALUATOR_TASK))
    while staying and watch.read() < min(
        timeouts.LINGER, context.wait_timeout or lease.wait_timeout
    ):
        time.sleep(timeouts.REPORT)
        staying -= {notice.task for notice in rendezvous.take_notices() if notice.kind == "left"}
    if lease.error is not None:
        raise RunError(lease.error)
    return "ended"


def _serve(context: TaskContext, rendezvous: Rendezvous) -> Lease:
    """Returns when the master ends the run, or has been away so long that this server ends it."""
    waiting, last = Waiting(context.say), None
    while True:
        time.sleep(timeouts.REPORT)
        try:
            lease = rendezvous.lease()
        except Unreachable as error:  # As when the process was suspended, or its address is gone.
            waiting.note(error.whom, error.why, context.wait_timeout or timeouts.WAIT)
            continue
        if lease is not None and lease.ended:
            return lease
        if lease != last:
            waiting, last = Waiting(context.say, timeouts.QUIET_WAIT), lease
        deadline = context.wait_timeout or (lease.wait_timeout if lease else timeouts.WAIT)
        try:
            why = "it has gone silent" if lease else "it has not called"
            waiting.note(context.cluster.describe_master(), why, deadline)
        except RunError as error:
            lease = (lease or Lease("", "", 0, None, 0, deadline))._replace(
                ended=True, error=str(error)
            )
            rendezvous.set_lease(lease)
            return lease
