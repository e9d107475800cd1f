"""A user's cluster spec, from a file or from TF_CONFIG, and the task that a command is in it."""

import ipaddress
import json
import os
import re
import reprlib
from pathlib import Path
from typing import Any

from asyncrl.config.files import read_config
from asyncrl.distributed.cluster import EVALUATOR_TASK, Cluster, Task
from asyncrl.errors import InputError, did_you_mean

_JOBS = ("chief", "ps", "learner", "worker", "evaluator")
_VARIABLE = "TF_CONFIG"
_ADDRESS = re.compile(r"(?:(?P<name>[\w.-]+)|\[(?P<ipv6>[\da-f:.]+)\]):(?P<port>\d{1,5})", re.ASCII)
_THIS_HOST = ("localhost", "127.0.0.1", "[::1]")
_EXAMPLE = '{"ps": ["a:2222"], "worker": ["a:2223", "b:2222"]}'


def read_spec(file: Path | None, task: str | None) -> tuple[Cluster, Task] | None:
    """The cluster and this command's task, if it has one. The flags come before TF_CONFIG."""
    variable = {} if file and task else _read_variable()
    if file is None and not variable.get("cluster"):
        if task is not None:
            raise InputError(f"--task {task} needs a cluster: give --cluster FILE.")
        return None
    source, content = (_VARIABLE, variable) if file is None else (str(file), read_config(file))
    described = content.get("task") if "cluster" in content else None
    task = task or _spell(described or variable.get("task"))
    try:
        jobs = _parse_jobs(content.get("cluster", content))
    except ValueError as error:
        raise InputError(f"{f'{task}: ' if task else ''}{source}: {error}") from None
    if task is None:
        raise InputError(f"which task of {source} is this? Say it with --task, as in --task ps:0.")
    cluster = Cluster(jobs, lists_evaluator=bool(jobs.pop(EVALUATOR_TASK.job, None)))
    return cluster, _parse_task(task, cluster, source)


def _read_variable() -> dict[str, Any]:
    try:
        content = json.loads(os.environ.get(_VARIABLE, "").strip() or "{}")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{_VARIABLE} is not valid JSON: {error}.") from None
    if not isinstance(content, dict) or (
        "cluster" not in content and content.keys() & {*_JOBS, "task"}
    ):
        raise InputError(f'{_VARIABLE} should be an object with the keys "cluster" and "task".')
    return content


def _spell(task: Any) -> str | None:
    """TF_CONFIG's form of a task, as --task takes it."""
    if isinstance(task, dict):
        return f"{task.get('type')}:{task.get('index', 0)}" if task else None
    return None if task is None else str(task)


def _parse_jobs(content: Any) -> dict[str, list[str]]:
    if not isinstance(content, dict):
        raise ValueError(f"a cluster should look like {_EXAMPLE}.")
    for job, listed in content.items():
        if job not in _JOBS:
            hint = " Call it 'chief'." if job == "master" else did_you_mean(str(job), _JOBS)
            raise ValueError(f"unknown job {job!r}; there are {', '.join(_JOBS)}.{hint}")
        if not isinstance(listed, list | None):
            raise ValueError(f'{job} should be a list of addresses, as in ["a:2222"].')
    jobs = {
        job: [parse_address(Task(job, i), address) for i, address in enumerate(content[job])]
        for job in _JOBS
        if content.get(job)
    }
    for job in ("ps", "worker"):
        if job not in jobs:
            raise ValueError(f"a cluster needs at least one {job} task, as in {_EXAMPLE}.")
    for job in ("chief", "learner", "evaluator"):
        if len(jobs.get(job, [])) > 1:
            raise ValueError(f"a cluster has one {job} at most, not {len(jobs[job])}.")
    _check_distinct(Cluster(jobs))
    return jobs


def parse_address(owner: Task | str, address: Any, may_be_any: bool = False) -> str:
    """In one spelling, so that two copies of a spec can be compared."""
    complaint = f"the address of {owner} is {reprlib.repr(address)}"
    match = _ADDRESS.fullmatch(address.strip().lower()) if isinstance(address, str) else None
    if match is None:
        raise ValueError(f'{complaint}; it should be like "a:2222" or "[fd00::1]:2222".')
    if not 0 < int(match["port"]) < 2**16:
        raise ValueError(f"{complaint}; a port is from 1 to 65535.")
    try:
        host = match["name"] or f"[{ipaddress.IPv6Address(match['ipv6'])}]"
    except ValueError:
        raise ValueError(f"{complaint}, which is no IPv6 address.") from None
    if host in ("0.0.0.0", "[::]") and not may_be_any:
        raise ValueError(f"{complaint}; it should be the one that the other tasks reach it at.")
    return f"{host}:{int(match['port'])}"


def _check_distinct(cluster: Cluster) -> None:
    owners: dict[tuple[str, str], Task] = {}
    for task in (task for job in cluster.jobs for task in cluster.tasks(job)):
        host, _, port = cluster.address(task).rpartition(":")
        first = owners.setdefault((_THIS_HOST[0] if host in _THIS_HOST else host, port), task)
        if first != task:
            raise ValueError(f"{first} and {task} have the same address, {cluster.address(task)}.")


def _parse_task(text: str, cluster: Cluster, source: str) -> Task:
    match = re.fullmatch(r"(\w+):(\d{1,9})", text.strip(), re.ASCII)
    if match is None:
        raise InputError(f"the task {text!r} should be JOB:INDEX, as in worker:0.")
    task = Task(match[1], int(match[2]))
    tasks = [EVALUATOR_TASK] if task.job == EVALUATOR_TASK.job else cluster.tasks(task.job)
    if not tasks:
        hint = did_you_mean(task.job, cluster.jobs)
        raise InputError(f"{task}: {source} has only the jobs {', '.join(cluster.jobs)}.{hint}")
    if task not in tasks:
        raise InputError(f"{task} is out of range: the last one in {source} is {tasks[-1]}.")
    return task
