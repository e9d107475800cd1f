"""`--join`: a command that adds its workers to a live run, through that run's gateway."""

import ssl
import time
from contextlib import ExitStack, closing

from asyncrl import timeouts
from asyncrl.backend.process import choose_onednn
from asyncrl.config import resolve
from asyncrl.config.layers import leaves
from asyncrl.distributed import tls, transport
from asyncrl.distributed.cluster import Cluster, Task, private_folder
from asyncrl.distributed.gateway import Channel, Message
from asyncrl.distributed.messages import Assignment
from asyncrl.distributed.modules import install
from asyncrl.errors import InputError, RunError
from asyncrl.launch.local import Launch
from asyncrl.launch.machines.cluster import own_context
from asyncrl.launch.machines.opening import address_of
from asyncrl.launch.preflight import check_host
from asyncrl.launch.request import Request
from asyncrl.master.display import Display
from asyncrl.processes.deadlines import Waiting
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.processes.supervisor import Supervisor, closing_all
from asyncrl.tasks.main import jobs_for
from asyncrl.version import __version__

_OWN_SETTINGS = ("workers", "wait_timeout", "resources")
_OWN_FLAGS = {"settings", "command", "join", "cluster_key"}


class JoinLaunch(Launch):
    is_master = False

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        flags = request.model_dump(exclude=_OWN_FLAGS, exclude_defaults=True)
        others = [f"--{name.replace('_', '-')}" for name in flags]
        others += [x for x in leaves(request.settings) if x.partition(".")[0] not in _OWN_SETTINGS]
        if others:
            raise InputError(
                f"--join takes no {others[0].removesuffix('.name')}, because its workers follow "
                "the run. It takes --workers, --cluster-key, --wait-timeout and resources settings."
            )
        self._address = address_of("--join", str(request.join))

    def run_task(self, display: Display, signals: StopSignals) -> None:
        """If the run goes away without ending, its next master is joined in the same way."""
        own = resolve.check({"env": {"name": ""}, **self.request.settings})
        guest, run_id = Guest(self.request, self._address, display, signals), None
        hello = {"workers": resolve.workers_of(own)}
        while True:
            with closing(guest.dial(hello, own.wait_timeout)) as channel:
                try:
                    order = guest.await_message(channel, own.wait_timeout)
                    if run_id not in (None, order.get("run_id", run_id)):
                        raise InputError(f"{self._address} now has another run than it had.")
                    run_id = order.get("run_id")
                    return guest.work(channel, order)
                except OSError:
                    display.warn(f"lost contact with the run at {self._address}.")


class Guest:
    """The side of a gateway's connection that brings workers."""

    def __init__(
        self, request: Request, address: str, display: Display, signals: StopSignals
    ) -> None:
        self._request, self._display, self._signals = request, display, signals
        self._gateway = (address, tls.find_key(request.cluster_key))
        self._run = f"the run at {address}"

    def dial(self, hello: Message, seconds: float) -> Channel:
        waiting = Waiting(self._display.note, 1.0)
        while True:
            self._stop_if_asked()
            try:
                channel = Channel(transport.dial_tls(*self._gateway, timeouts.RPC))
                channel.send({"version": __version__, **hello})
                return channel
            except ssl.SSLCertVerificationError:
                raise transport.another_key(self._run, self._gateway[1]) from None
            except OSError as error:
                why = transport.why_failed(error)
                why += ", or was not started with --listen" * isinstance(error, ConnectionError)
                waiting.pause(self._run, why, seconds)

    def await_message(self, channel: Channel, seconds: float) -> Message:
        deadline = time.monotonic() + seconds
        while (message := channel.receive(timeouts.POLL)) is None:
            self._stop_if_asked()
            if time.monotonic() > deadline:
                raise RunError(f"{self._run} has not answered for {seconds:g} s.")
        if "refused" in message:
            raise InputError(message["refused"])
        return message

    def work(self, channel: Channel, order: Message) -> None:
        """Returns when the run has ended. Raises `OSError` if it goes away."""
        ending = order if "ended" in order else self._supervise(channel, order)
        if ending["ended"] is not None:
            raise RunError(ending["ended"])
        self._display.note("The run has ended.")

    def _supervise(self, channel: Channel, order: Message) -> Message:
        workers = [Task("worker", number) for number in order["workers"]]
        jobs = order["jobs"] | {"worker": [""] * (1 + max(order["workers"], default=0))}
        with ExitStack() as stack:
            folder = stack.enter_context(private_folder())
            install(order["modules"], folder / "modules")
            assignment = Assignment.from_json(order["assignment"])
            check_host(assignment, workers, self._signals)
            choose_onednn(assignment.settings.convolutions)
            cluster = Cluster(jobs, order["launch_id"], folder, gateway=self._gateway)
            context = own_context(self._request, cluster, self._display)
            supervisor = Supervisor.of(jobs_for(context, workers))
            stack.enter_context(closing_all(supervisor))
            left, tracebacks = set(map(str, workers)), set[str]()
            while (ending := channel.receive(timeouts.POLL)) is None:
                self._stop_if_asked()
                for event in supervisor.poll():
                    text = f"{event.describe(tracebacks)}\n{event.stacks}".rstrip()
                    left -= set() if event.kind == "restarting" else set(event.jobs)
                    if not left:
                        raise (InputError if event.kind == "refused" else RunError)(text)
                    self._display.warn(text)
            return ending

    def _stop_if_asked(self) -> None:
        if self._signals.received is not None:
            raise Interrupted(self._signals.received, "Left the run.")
