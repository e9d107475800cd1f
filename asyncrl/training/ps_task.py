"""The life of a parameter server: it serves until its run has ended and the workers know it."""

import time

from asyncrl.config.settings import PS_THREADS, WAIT_TIMEOUT
from asyncrl.distributed.board import Board, Notice
from asyncrl.distributed.cluster import PS, Task
from asyncrl.distributed.remote import Unreachable
from asyncrl.distributed.server import start_server
from asyncrl.errors import RunError
from asyncrl.training.supervision.pulse import Pulse
from asyncrl.training.supervision.site import Kind, Site
from asyncrl.training.waiting import Stopwatch, Waiting

_TICK_SECONDS = 0.25
_SILENCE_WORTH_A_WORD = 5.0
_LINGER_SECONDS = 30.0
"""Long enough for a worker that is still starting, or hangs and is restarted, to hear the end."""


def run_ps(site: Site, task: Task, pulse: Pulse) -> Kind:
    pulse.start()
    start_server(site.cluster, task, site.resources.get("ps_threads", PS_THREADS), site.say)
    board = Board(site.cluster, task)
    board.put_up()
    notice = _serve(site, board)
    if task == PS:
        _see_workers_off(
            site, board, min(_LINGER_SECONDS, site.wait_timeout or notice.wait_timeout)
        )
    if notice.error is not None:
        raise RunError(notice.error)
    return "done"


def _serve(site: Site, board: Board) -> Notice:
    """Until the master ends the run, or has been away so long that this server does."""
    waiting, last = Waiting(site.say), None
    while True:
        time.sleep(_TICK_SECONDS)
        try:
            notice = board.notice()
        except Unreachable as error:  # As when the process was suspended, or its address is gone.
            waiting.note(error.whom, error.why, site.wait_timeout or WAIT_TIMEOUT)
            continue
        if notice is not None and notice.ended:
            return notice
        if notice != last:
            waiting, last = Waiting(site.say, _SILENCE_WORTH_A_WORD), notice
        deadline = site.wait_timeout or (notice.wait_timeout if notice else WAIT_TIMEOUT)
        try:
            why = "it has gone silent" if notice else "it has not called"
            waiting.note(site.cluster.describe_master(), why, deadline)
        except RunError as error:
            notice = (notice or Notice("", "", 0, None, 0, deadline)).ending(str(error))
            board.post(notice)
            return notice


def _see_workers_off(site: Site, board: Board, seconds: float) -> None:
    staying, watch = set(map(str, site.cluster.members)), Stopwatch()
    while staying and watch.read() < seconds:
        time.sleep(_TICK_SECONDS)
        staying -= {message["task"] for message in board.take_messages() if message.get("left")}
