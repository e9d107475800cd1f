"""`--listen`, which opens a run to the workers of other commands."""

import itertools
from collections.abc import Callable
from contextlib import ExitStack

from asyncrl.distributed import addresses, exposure, tls
from asyncrl.distributed.cluster import Cluster
from asyncrl.distributed.gateway import Gateway, Message
from asyncrl.distributed.modules import Modules
from asyncrl.distributed.spec import parse_address
from asyncrl.errors import InputError
from asyncrl.launch.request import Request
from asyncrl.master.plan import Plan
from asyncrl.version import __version__

ANY = ("0.0.0.0", "::")


def address_of(flag: str, text: str) -> str:
    try:
        return parse_address(flag, text, may_be_any=flag == "--listen")
    except ValueError as error:
        raise InputError(str(error)) from None


def listen(request: Request, address: str, stack: ExitStack, say: Callable[[str], None]) -> Gateway:
    host, key_file = addresses.split(address)[0], tls.find_key(request.cluster_key)
    if request.allow_open_ports:
        host = ""
    elif host not in ANY:
        host = str(exposure.own_address(host, "the run", "--listen"))
    return Gateway(stack.enter_context(exposure.claim(host, address, "the run")), key_file, say)


def check_joinable(plan: Plan) -> None:
    """Joined workers share the lanes of a central replay, so their rollouts do not join up."""
    if plan.settings.central and plan.settings.burn_in:
        raise InputError(
            "--listen with a replayed LSTM needs algo.burn_in=0 or --topology workers."
        )


class Orders:
    """What each guest is to do. No two workers of a launch ever have the same number."""

    def __init__(self, plan: Plan, cluster: Cluster, run_id: str, modules: Modules) -> None:
        self._numbers = itertools.count(plan.settings.workers)
        self._common = {
            "run_id": run_id,
            "launch_id": cluster.launch_id,
            "jobs": cluster.jobs,
            "assignment": plan.assignment.to_json(),
            "modules": modules,
        }

    def __call__(self, hello: Message) -> Message:
        if hello.get("version") != __version__:
            raise InputError(
                f"the run has asyncrl {__version__}, and this command has {hello.get('version')}. "
                "Install the same version everywhere."
            )
        numbers = hello.get("numbers")
        if numbers is None:
            numbers = list(itertools.islice(self._numbers, hello["workers"]))
        return {**self._common, "workers": numbers}
