"""asyncrl-train."""

import argparse
import signal
import sys
from pathlib import Path
from typing import Any

from asyncrl.cli.commands import Parser, deliver, run_command, say
from asyncrl.cli.hints import PLACEMENT_FLAGS, how_to_resume, how_to_run
from asyncrl.config.grid import parse_grid
from asyncrl.config.layers import merge, parse_assignment, to_layer
from asyncrl.config.presets import PRESETS
from asyncrl.config.resolve import help_lines
from asyncrl.config.settings import AlgoSettings
from asyncrl.runs.provenance import Origin
from asyncrl.runs.sweep import is_sweep
from asyncrl.training.request import Request

_SETTING_FLAGS: dict[str, list[tuple[str, str | None, str]]] = {
    "what to train": [
        ("env", "ENV", "Breakout, CartPole, module:Id-v0, module:factory, gym:Id-v0 or unity:PATH"),
        ("algo", "NAME", f"auto, {', '.join(PRESETS)} or module:Class (default: a3c)"),
        ("topology", "KIND", "workers, or central with one learner (default: the algorithm's own)"),
        (
            "replay",
            "KIND",
            "none, uniform, prioritized or module:Class (default: the algorithm's own)",
        ),
        ("network", "NAME", "mlp, small-cnn, nature-cnn, impala-cnn or module:builder"),
        ("network.lstm", None, "give the networks a memory"),
        ("env.python", "PATH", "run the environments under this interpreter"),
        ("workers", "N", "worker processes (default: one for each usable core)"),
        ("envs_per_worker", "N", "environments in each worker (default: from the preset)"),
        ("seed", "S", "every worker and environment derives its stream from it (default: 0)"),
        ("env_seed", "S", "the environments derive theirs from this instead"),
        ("repeatable", None, "one worker, so that the same command gives the same bits"),
    ],
    "when to stop (the first limit that is met)": [
        (
            "steps",
            "N",
            "over all workers: 200k, 1e6, 10M (default: the preset's, if no time is set)",
        ),
        ("max_time", "T", "training time: 90s, 30m, 2h"),
        ("max_episodes", "N", "whole episodes over all workers"),
        ("stop_at_return", "R", "the mean raw score of 100 episodes, or of an evaluation"),
    ],
    "evaluation during training (its score picks the best model)": [
        ("evaluation.every", "T", "play the current weights after this much training: 30s, 5m"),
        ("evaluation.episodes", "N", "in each evaluation (default: 10)"),
        ("evaluation.render", None, "show the first of them in a window, or else film it"),
        ("evaluation.video", None, "film the first of them into the run directory"),
    ],
    "several machines": [
        ("wait_timeout", "T", "how long a task waits for one that is missing (default: 10m)")
    ],
    "the run directory": [
        ("save_every", "T", "time between checkpoints (default: 60s)"),
        ("keep_checkpoints", "N", "also keep the last N of them, numbered by their steps"),
    ],
}
"""Each one's key, what it takes, and its help line."""
_SHORT_FLAGS = {"network.lstm": "--lstm", "env.python": "--env-python"}

_DESCRIPTION = """Train an agent with asynchronous workers and a TensorFlow parameter server.

  asyncrl-train --env CartPole
  asyncrl-train --env my_envs:Factory --algo auto --max-time 5m
  asyncrl-train --env Breakout --workers 8 --max-time 30m
  asyncrl-train --env my_envs:Maze --algo dqn --set env.kwargs.size=9
  asyncrl-train --env Acrobot --grid algo=a3c,ppo --seeds 1,2,3 --eval-every 10s
  asyncrl-train --resume runs/demo --steps 5M
  asyncrl-train --env Breakout --hosts localhost:6,a:8,b:8"""


def _settings_help() -> str:
    shared = help_lines(AlgoSettings)
    sections = {"keys for --set and --config (--dry-run shows their values)": shared}
    lines = {name: help_lines(preset.settings) for name, preset in PRESETS.items()}
    for own in lines.values():
        for key in (key for key in own if key not in shared):
            owners = ", ".join(name for name in lines if key in lines[name])
            sections.setdefault(f"keys of {owners}", {}).setdefault(key, own[key])
    return "\n\n".join(
        "\n".join([f"{title}:", *(f"  {key:<28}{line}" for key, line in lines.items())])
        for title, lines in sections.items()
    )


def _parser() -> Parser:
    usage = "%(prog)s (--env ENV | --config FILE | --resume DIR) [options]"
    parser = Parser("asyncrl-train", usage=usage, description=_DESCRIPTION, epilog=_settings_help())
    groups = {title: parser.add_argument_group(title) for title in _SETTING_FLAGS}
    add = groups["several machines"].add_argument
    add("--hosts", metavar="HOST:N,...", help="start N workers on each host, over SSH")
    add("--remote-python", metavar="PATH", help="the interpreter that has asyncrl on those hosts")
    add("--ps-tasks", type=int, metavar="N", help="parameter servers on this machine (default: 1)")
    add("--cluster", type=Path, metavar="FILE", help="be one task of this spec; or set TF_CONFIG")
    add("--task", metavar="JOB:INDEX", help="which one: ps:0, worker:3, learner:0 or chief:0")
    key_help = "the key that its tasks share (default: ~/.config/asyncrl/cluster.key)"
    add("--cluster-key", type=Path, metavar="FILE", help=key_help)
    add("--allow-open-ports", action="store_true", help="let that task listen on every address")
    for title, flags in _SETTING_FLAGS.items():
        for key, metavar, line in flags:
            takes: Any = (
                {"metavar": metavar} if metavar else {"action": "store_const", "const": True}
            )
            groups[title].add_argument(_flag(key), dest=key, help=line, **takes)
    add = groups["what to train"].add_argument
    add("--init-from", type=Path, metavar="FILE", help="start from this checkpoint's weights")
    add = groups["the run directory"].add_argument
    add("--out", type=Path, metavar="DIR", help="default: runs/ENV-ALGO-DATE-TIME")
    add("--resume", type=Path, metavar="DIR", help="go on with the run or sweep in this directory")
    add("--runs-dir", type=Path, metavar="DIR", help="in place of runs/; or set ASYNCRL_RUNS")
    add("--no-save", action="store_true", help="write nothing at all")
    add("--name", metavar="TEXT", help="for its default directory, and its curve in a plot")
    add("--note", metavar="TEXT", help="kept with the run")
    add = parser.add_argument_group("a sweep of many runs").add_argument
    add("--seeds", metavar="S,...", help="a run for each: 1,2,3 or 1-5")
    add(
        "--grid",
        action="append",
        default=[],
        metavar="KEY=V,...",
        help="a run for each value of a --set key; repeatable",
    )
    add = parser.add_argument_group("settings (preset < file < flags and --set)").add_argument
    add("--config", type=Path, metavar="FILE", help="YAML or JSON, such as a run's config.yaml")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeatable")
    add("--dry-run", action="store_true", help="print the complete settings and start nothing")
    return parser


def _flag(key: str) -> str:
    return _SHORT_FLAGS.get(key, f"--{key.replace('_', '-').replace('evaluation.', 'eval-')}")


def _request(arguments: argparse.Namespace) -> Request:
    values: dict[str, Any] = vars(arguments)
    keys = [key for flags in _SETTING_FLAGS.values() for key, _, _ in flags]
    flags = to_layer({key: values[key] for key in keys if values[key] is not None})
    settings = merge(flags, *map(parse_assignment, arguments.set))
    others = ("config", "out", "runs_dir", "no_save", "resume", "init_from", "allow_open_ports")
    origin = Origin(("asyncrl-train", *sys.argv[1:]), arguments.name, arguments.note)
    return Request(settings, origin=origin, **{k: values[k] for k in (*others, *PLACEMENT_FLAGS)})


def _train() -> int:
    arguments = _parser().parse(sys.argv[1:])
    request, grid = _request(arguments), parse_grid(arguments.grid, arguments.seeds)

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.cli.sweep import run_sweep
    from asyncrl.training.launch import settings_as_yaml
    from asyncrl.training.signals import Interrupted

    try:
        if grid or is_sweep(request.resume):
            return run_sweep(request, grid, arguments.dry_run)
        if arguments.dry_run:
            deliver(settings_as_yaml(request).rstrip())
            return 0
        return _train_one(request)
    except Interrupted as interrupted:
        say(str(interrupted), sys.stderr)
        return 128 + interrupted.number


def _train_one(request: Request) -> int:
    from asyncrl.cli.progress import describe_ending, open_display
    from asyncrl.training.launch import launch

    with open_display() as display:
        outcome = launch(request, display)
    if outcome is None:
        return 0
    run, settings = outcome
    is_interrupted = run.stopped_by in signal.Signals.__members__
    say(describe_ending(run))
    if run.directory is not None:
        say(f"Saved: {run.checkpoint}")
        trust = " --trust" if settings.env.imports() or settings.agent_imports() else ""
        say(f"Watch it play: {how_to_run('eval', run.best_checkpoint)} --render{trust}")
        if is_interrupted:
            say(f"Go on with it: {how_to_resume(request, run.directory)}")
    return 128 + signal.Signals[run.stopped_by] if is_interrupted else 0


def main() -> None:
    run_command("asyncrl-train", _train)


if __name__ == "__main__":
    main()
