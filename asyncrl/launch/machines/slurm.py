"""Runs under Slurm: the tasks of one `srun` form a cluster, and a requeued job finds its run."""

import hashlib
import os
import re
import socket
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from asyncrl import timeouts
from asyncrl.config import resolve
from asyncrl.config.machine import slurm_number, usable_cores
from asyncrl.config.presets import Layer
from asyncrl.config.settings import Settings
from asyncrl.distributed import addresses
from asyncrl.distributed.cluster import Task
from asyncrl.distributed.gateway import Message
from asyncrl.errors import InputError, RunError
from asyncrl.launch.local import Launch
from asyncrl.launch.machines.joining import Guest
from asyncrl.launch.machines.opening import ANY, address_of, check_joinable, listen
from asyncrl.launch.request import Request
from asyncrl.master.display import Display
from asyncrl.master.plan import Plan
from asyncrl.processes.signals import Interrupted, StopSignals
from asyncrl.runs import directory
from asyncrl.runs.comparison import without_digests
from asyncrl.runs.provenance import started_by

TASKS = "SLURM_STEP_NUM_TASKS"
_ROLL_CALL_SECONDS = 120.0
_FIRST_PORT, _PORTS = 20_000, 10_000
"""They lie below those that the kernel gives to outgoing connections."""


def is_in_step() -> bool:
    """Whether this is one of several tasks of an `srun`. An interactive shell has no others."""
    return slurm_number("STEP_NUM_TASKS") > 1 and "SLURM_PTY_PORT" not in os.environ


def requeued_run(request: Request) -> Path | None:
    """The run that this command began before its job was requeued."""
    if not slurm_number("RESTART_COUNT") or request.no_save:
        return None
    if request.out is not None:
        return request.out if directory.has_begun(request.out) else None
    runs = sorted((request.runs_dir or directory.base()).glob(f"*/{directory.PROVENANCE}"))
    job = identity(request)
    return next((x.parent for x in runs if started_by(x.parent, job)), None)


def identity(request: Request) -> str | None:
    """It is the same for the same training in the same job, and None outside Slurm."""
    job = slurm_number("JOB_ID")
    asked = without_digests(repr(request.model_dump())).encode(errors="replace")
    return f"{job}-{hashlib.sha256(asked).hexdigest()[:12]}" if job else None


def first_host(nodes: str) -> str:
    """Of a list such as `rack[2-3]-n[07-09,12],gpu1`."""
    return re.sub(r"\[([^,\]-]*)[^]]*]", r"\1", nodes).partition(",")[0]


def spread(workers: int, cores: list[int]) -> list[int]:
    """Each next worker goes to the task that then has the fewest for each of its cores."""
    shares = [1] + [0] * (len(cores) - 1)
    for _ in range(workers - 1):
        shares[min(range(len(cores)), key=lambda task: (shares[task] + 1) / cores[task])] += 1
    return shares


class SlurmLaunch(Launch):
    """Task 0 is the master, and the others join it. If their commands differ, each runs alone."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        port = _FIRST_PORT + (37 * slurm_number("JOB_ID") + slurm_number("STEP_ID")) % _PORTS
        host = first_host(os.environ.get("SLURM_STEP_NODELIST", "localhost"))
        self._address = address_of("--listen", request.listen or f"{host}:{port}")
        bound, port = addresses.split(self._address)
        self._dialled = f"{host}:{port}" if bound in ANY else self._address
        self._shares: list[int] = []
        """The workers of each task, once it is known that they train together."""
        self._hello: Message = {
            "rank": slurm_number("PROCID"),
            "identity": identity(request),
            "host": os.environ.get("SLURMD_NODENAME") or socket.gethostname(),
            "cores": usable_cores(),
            "shared": 0 if slurm_number("CPUS_PER_TASK") else slurm_number("CPUS_ON_NODE"),
        }

    def prepare(self, stack: ExitStack, display: Display, signals: StopSignals) -> None:
        if self._hello["rank"] == 0:
            self._call_the_roll(stack, display, signals)
            return
        self._guest = Guest(self.request, self._dialled, display, signals)
        self._channel = self._guest.dial(self._hello, _ROLL_CALL_SECONDS)
        stack.callback(self._channel.close)
        try:
            self.is_master = not self._guest.await_message(self._channel, timeouts.WAIT)["together"]
        except OSError:
            raise RunError("task 0 of this srun has ended.") from None

    def run_task(self, display: Display, signals: StopSignals) -> None:
        try:
            self._guest.work(self._channel, self._guest.await_message(self._channel, 1e9))
        except OSError:
            if signals.received is None:
                raise RunError("task 0 of this srun has ended.") from None
            raise Interrupted(signals.received, "Left the run.") from None
        except Interrupted:
            # Slurm may kill every task once one has ended, and task 0 has yet to save.
            with suppress(OSError):
                self._channel.receive(timeouts.LINGER)
            raise

    def constrain(self, given: Layer) -> Layer:
        return {"workers": sum(self._shares)} if self._shares else {}

    def tasks_here(self, settings: Settings) -> list[Task]:
        own = self._shares[0] if self._shares else settings.workers
        return [x for x in super().tasks_here(settings) if x.job != "worker" or x.number < own]

    def check(self, plan: Plan, signals: StopSignals) -> list[str]:
        """The tasks of a job see the same files, so no module is copied."""
        if not self._shares:
            return []
        if self.request.listen:
            check_joinable(plan)
        counts = ", ".join(map(str, self._shares))
        return [f"The {len(self._shares)} tasks of this srun have {counts} worker(s)."]

    def _call_the_roll(self, stack: ExitStack, display: Display, signals: StopSignals) -> None:
        host, count = addresses.split(self._address)[0], slurm_number("STEP_NUM_TASKS")
        resolved = addresses.resolve(host)
        is_hidden = resolved and all(x.is_loopback for x in resolved)
        if is_hidden and slurm_number("STEP_NUM_NODES") > 1 and not self.request.allow_open_ports:
            raise InputError(
                f"{host} is a loopback address on its own node, which the other nodes cannot "
                "reach. Mend /etc/hosts, or add --allow-open-ports."
            )
        gateway = listen(self.request, self._address, stack, display.warn)
        hellos, channels, deadline = {0: self._hello}, [], time.monotonic() + _ROLL_CALL_SECONDS
        while len(hellos) < count:
            signals.raise_if_received()
            if time.monotonic() > deadline:
                raise RunError(
                    f"only {len(hellos)} of the {count} tasks of this srun have reached "
                    f"{self._dialled}. For another port, give --listen HOST:PORT. To train in each "
                    f"task separately, unset {TASKS}."
                )
            if (guest := gateway.await_guest(timeouts.POLL)) and "rank" in guest[1]:
                channels.append(guest[0])
                hellos[guest[1]["rank"]] = guest[1]
        is_together = len({hello["identity"] for hello in hellos.values()}) == 1
        for channel in channels:
            with suppress(OSError):
                channel.send({"together": is_together})
        if is_together:
            self.gateway, self.spans_machines = gateway, True
            self._share_out([hellos[rank] for rank in range(count)])
        else:
            display.note("The tasks of this srun have different commands, so each trains alone.")

    def _share_out(self, hellos: list[Message]) -> None:
        """It also tells the gateway, through each hello, which workers are that task's."""
        neighbours = Counter(hello["host"] for hello in hellos)
        cores = [
            min(x["cores"], max(1, x["shared"] // neighbours[x["host"]]))
            if x["shared"]
            else x["cores"]
            for x in hellos
        ]
        asked = {"env": {"name": ""}, "workers": self.request.settings.get("workers", sum(cores))}
        self._shares, first = spread(resolve.check(asked).workers, cores), 0
        for hello, share in zip(hellos, self._shares, strict=True):
            hello["numbers"], first = list(range(first, first + share)), first + share
