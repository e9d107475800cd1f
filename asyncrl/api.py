"""The Python API. Keywords mirror the commands' flags, and None means a flag's default."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

import numpy as np

from asyncrl import variables
from asyncrl.config.layers import merge, parse_assignment, read_layer, to_layer
from asyncrl.config.presets import Layer
from asyncrl.errors import InputError
from asyncrl.evaluation.agent import Agent
from asyncrl.evaluation.episodes import Evaluation, evaluate_checkpoint
from asyncrl.evaluation.locate import locate
from asyncrl.evaluation.options import Options, check_options
from asyncrl.evaluation.policies import TrainedPolicies
from asyncrl.evaluation.trust import trusted_agent
from asyncrl.exporting.export import ExportRequest, export_policy
from asyncrl.launch.control import Callback, Control  # noqa: F401  (It is public.)
from asyncrl.launch.registered import spelt_out
from asyncrl.launch.request import make_request
from asyncrl.launch.script import secrets_of, train_in_subprocess, train_in_this_process
from asyncrl.launch.script_objects import name_of, register_named_in, with_names
from asyncrl.master.display import Topic
from asyncrl.master.plan import Run
from asyncrl.runs.checkpoint import Checkpoint, read_checkpoint

PathLike = str | os.PathLike[str]
Named = str | Callable[..., Any]
"""A name or an import path, or the class or function itself."""


def train(
    env: Named | None = None,
    *,
    env_python: PathLike | None = None,
    algo: Named | None = None,
    topology: str | None = None,
    replay: Named | None = None,
    network: Named | None = None,
    lstm: bool | None = None,
    workers: int | None = None,
    envs_per_worker: int | None = None,
    steps: float | str | None = None,
    max_time: float | str | None = None,
    max_episodes: int | str | None = None,
    stop_at_return: float | None = None,
    seed: int | None = None,
    env_seed: int | None = None,
    repeatable: bool | None = None,
    eval_every: float | str | None = None,
    eval_episodes: int | None = None,
    eval_render: bool | None = None,
    eval_video: bool | None = None,
    save_every: float | str | None = None,
    keep_checkpoints: int | None = None,
    no_save: bool = False,
    debug: bool = False,
    name: str | None = None,
    note: str | None = None,
    out: PathLike | None = None,
    runs_dir: PathLike | None = None,
    resume: PathLike | None = None,
    init_from: PathLike | None = None,
    config: PathLike | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    listen: str | None = None,
    join: str | None = None,
    hosts: str | None = None,
    remote_python: PathLike | None = None,
    ps_tasks: int | None = None,
    cluster: PathLike | None = None,
    task: str | None = None,
    cluster_key: PathLike | None = None,
    wait_timeout: float | str | None = None,
    allow_open_ports: bool = False,
    on_metrics: Callback | None = None,
    on_episode: Callback | None = None,
    on_checkpoint: Callback | None = None,
) -> Run:
    """Train as `asyncrl-train` does, and return when the run has ended and is saved.

    `set` maps dotted keys to values, or lists "KEY=VALUE" texts. Raises `InputError` for bad
    input and `RunError` for a failed run. A `KeyboardInterrupt` saves before it is passed on.
    In a cluster only the master returns: any other task ends with `SystemExit(0)`.

    Each callback takes a dictionary, and may take a `Control` as a second argument. One that
    returns True stops the run, and so does one that raises, whose exception is passed on once the
    run is saved. With `debug`, the run is in this process, and any exception is passed on as it is.
    """
    flags = {key: value for key, value in locals().items() if key != "set"}
    callbacks: Any = {x: f for x in get_args(Topic) if (f := flags.pop(f"on_{x}")) is not None}
    for topic, callback in callbacks.items():
        if not callable(callback):
            raise InputError(f"on_{topic} should be a function, not {callback!r}.")
    request = make_request(
        flags | {"remote_python": _text(remote_python)}, [_layer_of(set)], sys.orig_argv
    )
    given = request.settings
    section = merge(read_layer(request.config), given).get("env", {})
    if (spelt := spelt_out(section)) is not section:
        given = given | {"env": spelt}
    request = request.replace(settings=_plain(with_names(given)))
    run = (train_in_this_process if debug else train_in_subprocess)(request, callbacks)
    if run is None:
        raise SystemExit(0)
    return run


def evaluate(
    checkpoint: PathLike,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    max_episode_steps: int | None = None,
    policy: str | None = None,
    epsilon: float | None = None,
    env: Named | None = None,
    env_python: PathLike | None = None,
    network: Named | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    render: bool = False,
    fps: float | None = None,
    video: PathLike | None = None,
    trust: bool = False,
) -> Evaluation:
    """Evaluate a checkpoint as `asyncrl-eval` does, in this process and without printing.

    `set` changes settings of the environment, as in `{"env.kwargs.year": 2024}`.
    """
    flags = {key: value for key, value in locals().items() if key not in ("checkpoint", "set")}
    named = {"env": name_of(env), "network": name_of(network), "env_python": _text(env_python)}
    options = check_options(_plain(with_names(_layer_of(set))), **flags | named)
    with _opened(checkpoint, options, builds_env=True) as (path, stored):
        result = evaluate_checkpoint(path, stored, options, lambda line: None)
    if result.caveat is not None and max_episode_steps is None:
        warnings.warn(result.caveat, stacklevel=2)
    return result


def load(
    checkpoint: PathLike,
    *,
    policy: str | None = None,
    epsilon: float | None = None,
    seed: int | None = None,
    network: Named | None = None,
    trust: bool = False,
) -> Agent:
    """A checkpoint's agent. `seed` makes its sampled actions repeat.

    It builds no environment, so it needs `trust` only for a custom network or algorithm.
    """
    options = check_options(
        policy=policy, epsilon=epsilon, seed=seed, network=name_of(network), trust=trust
    )
    with _opened(checkpoint, options, builds_env=False) as (path, stored):
        stored = trusted_agent(path, stored, options.network, options.trust)
        policies = TrainedPolicies(stored, options.policy, options.epsilon)
    return Agent(policies, None if seed is None else options.seed)


def export(
    checkpoint: PathLike,
    *,
    out: PathLike,
    format: str | None = None,
    agent: str | None = None,
    policy: str | None = None,
    episodes: int | None = None,
    network: Named | None = None,
    trust: bool = False,
) -> Path:
    """Write a policy that runs without asyncrl, as `asyncrl-export` does. Returns its note."""
    options = check_options(network=name_of(network), trust=trust)
    order = ExportRequest(Path(out), format, agent, policy, episodes)
    with _opened(checkpoint, options, builds_env=False) as (path, stored):
        return export_policy(path, stored, options, order, _register_env).note


@contextmanager
def _opened(
    name: PathLike, options: Options, builds_env: bool
) -> Iterator[tuple[Path, Checkpoint]]:
    """Open a checkpoint, with the classes, functions and secrets that the script has for it."""
    path = locate(os.fspath(name))
    checkpoint = read_checkpoint(path)
    register_named_in(checkpoint.settings.agent_imports(), trust=options.trust)
    if builds_env:
        _register_env(checkpoint, options)
    with variables.holding(secrets_of(path)):
        yield path, checkpoint


def _register_env(checkpoint: Checkpoint, options: Options) -> None:
    names = checkpoint.settings.env.imports()
    register_named_in(names, None if options.env else names, options.trust)


def _layer_of(entries: Mapping[str, Any] | Sequence[str]) -> Layer:
    if isinstance(entries, Mapping):
        return to_layer(entries)
    return merge(*map(parse_assignment, [entries] if isinstance(entries, str) else entries))


def _text(path: PathLike | None) -> str | None:
    return None if path is None else os.fspath(path)


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as JSON would hold them, which is how they reach other processes."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise InputError(f"a setting holds text, numbers, lists and dictionaries, not {value!r}.")

    return json.loads(json.dumps(dict(settings), default=convert))
