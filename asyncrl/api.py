"""The Python API. Keywords mirror the commands' flags, and None means a flag's default."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import variables
from asyncrl.cli.embedded import secrets_of, train_in_subprocess
from asyncrl.cli.lending import lend_named_in, name_of, with_names
from asyncrl.cli.relay import Callback
from asyncrl.config.layers import merge, parse_assignment, to_layer
from asyncrl.errors import InputError
from asyncrl.evaluation.agent import Agent
from asyncrl.evaluation.locate import locate
from asyncrl.evaluation.options import Options, check_options
from asyncrl.evaluation.player import Player
from asyncrl.evaluation.rollouts import Evaluation, play
from asyncrl.evaluation.trust import trusted_agent
from asyncrl.exporting.export import Order, export_policy
from asyncrl.runs.checkpoint import Checkpoint, read_checkpoint
from asyncrl.runs.provenance import Origin
from asyncrl.training.listener import Topic
from asyncrl.training.request import Request, Run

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
    name: str | None = None,
    note: str | None = None,
    out: PathLike | None = None,
    runs_dir: PathLike | None = None,
    resume: PathLike | None = None,
    init_from: PathLike | None = None,
    config: PathLike | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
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

    Each callback takes one dictionary. One that returns True stops the run, and so does one that
    raises, whose exception is passed on once the run is saved.
    """
    flags = {
        "env": env,
        "algo": algo,
        "topology": topology,
        "replay": replay,
        "network": network,
        "network.lstm": lstm,
        "env.python": env_python,
        "workers": workers,
        "envs_per_worker": envs_per_worker,
        "steps": steps,
        "max_time": max_time,
        "max_episodes": max_episodes,
        "stop_at_return": stop_at_return,
        "seed": seed,
        "env_seed": env_seed,
        "repeatable": repeatable,
        "evaluation.every": eval_every,
        "evaluation.episodes": eval_episodes,
        "evaluation.render": eval_render,
        "evaluation.video": eval_video,
        "save_every": save_every,
        "keep_checkpoints": keep_checkpoints,
        "wait_timeout": wait_timeout,
    }
    layers = [to_layer({key: value for key, value in flags.items() if value is not None})]
    if isinstance(set, Mapping):
        layers.append(to_layer(set))
    else:
        layers += map(parse_assignment, [set] if isinstance(set, str) else set)
    for key, text in (("hosts", hosts), ("task", task), ("name", name), ("note", note)):
        if not isinstance(text, str | None):
            raise InputError(f"{key} should be text, as --{key} takes it, not {text!r}.")
    given: dict[Topic, Any] = {
        "metrics": on_metrics,
        "episode": on_episode,
        "checkpoint": on_checkpoint,
    }
    callbacks = {topic: callback for topic, callback in given.items() if callback is not None}
    for topic, callback in callbacks.items():
        if not callable(callback):
            raise InputError(f"on_{topic} should be a function, not {callback!r}.")
    request = Request(
        _plain(with_names(merge(*layers))),
        config=_path(config),
        out=_path(out),
        resume=_path(resume),
        init_from=_path(init_from),
        allow_open_ports=allow_open_ports,
        cluster=_path(cluster),
        task=task,
        cluster_key=_path(cluster_key),
        hosts=hosts,
        ps_tasks=ps_tasks,
        remote_python=None if remote_python is None else os.fspath(remote_python),
        runs_dir=_path(runs_dir),
        no_save=no_save,
        origin=Origin(tuple(sys.orig_argv), name, note),
    )
    run = train_in_subprocess(request, callbacks)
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
    render: bool = False,
    fps: float | None = None,
    video: PathLike | None = None,
    trust: bool = False,
) -> Evaluation:
    """Play a checkpoint as `asyncrl-eval` does, in this process and without printing."""
    options = check_options(
        episodes=episodes,
        seed=seed,
        max_episode_steps=max_episode_steps,
        policy=policy,
        epsilon=epsilon,
        env=name_of(env),
        env_python=None if env_python is None else os.fspath(env_python),
        network=name_of(network),
        render=render,
        fps=fps,
        video=video,
        trust=trust,
    )
    with _opened(checkpoint, options, builds_env=True) as (path, stored):
        result = play(path, stored, options, lambda line: None)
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

    It builds no environment, so it needs `trust` only for a network or algorithm of the user's.
    """
    options = check_options(
        policy=policy, epsilon=epsilon, seed=seed, network=name_of(network), trust=trust
    )
    with _opened(checkpoint, options, builds_env=False) as (path, stored):
        stored = trusted_agent(path, stored, options.network, options.trust)
        player = Player(stored, options.policy, options.epsilon)
    return Agent(player, None if seed is None else options.seed)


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
    order = Order(Path(out), format, agent, policy, episodes)
    with _opened(checkpoint, options, builds_env=False) as (path, stored):
        return export_policy(path, stored, options, order, _lend_env).note


@contextmanager
def _opened(
    name: PathLike, options: Options, builds_env: bool
) -> Iterator[tuple[Path, Checkpoint]]:
    """With what the caller's script has for it: its classes and functions, and its secrets."""
    path = locate(os.fspath(name))
    checkpoint = read_checkpoint(path)
    lend_named_in(checkpoint.settings.agent_imports(), trust=options.trust)
    if builds_env:
        _lend_env(checkpoint, options)
    with variables.holding(secrets_of(path)):
        yield path, checkpoint


def _lend_env(checkpoint: Checkpoint, options: Options) -> None:
    names = checkpoint.settings.env.imports()
    lend_named_in(names, None if options.env else names, options.trust)


def _path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def _plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as JSON would hold them, which is how they reach other processes."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        raise InputError(f"a setting holds text, numbers, lists and dictionaries, not {value!r}.")

    return json.loads(json.dumps(dict(settings), default=convert))
