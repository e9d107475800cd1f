"""asyncrl-train."""

import argparse
import os
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

from asyncrl.cli.commands import Parser, deliver, run_command, say
from asyncrl.config.layers import merge, parse_assignment, to_layer
from asyncrl.config.presets import PRESETS
from asyncrl.config.resolve import help_lines
from asyncrl.config.settings import AlgoSettings
from asyncrl.training.request import Request

_SETTING_FLAGS = {
    "what to train": [
        ("env", "ENV", "Breakout, CartPole, module:Id-v0, module:factory, gym:Id-v0 or unity:PATH"),
        ("algo", "NAME", f"{', '.join(PRESETS)} or module:Class (default: a3c)"),
        ("topology", "KIND", "workers, or central with one learner (default: the algorithm's own)"),
        (
            "replay",
            "KIND",
            "none, uniform, prioritized or module:Class (default: the algorithm's own)",
        ),
        ("network", "NAME", "mlp, small-cnn, nature-cnn, impala-cnn or module:builder"),
        ("workers", "N", "worker processes (default: one for each usable core)"),
        ("envs_per_worker", "N", "environments in each worker (default: from the preset)"),
        ("seed", "S", "every worker and environment derives its stream from it (default: 0)"),
    ],
    "when to stop (the first limit that is met)": [
        (
            "steps",
            "N",
            "over all workers: 200k, 1e6, 10M (default: the preset's, if no time is set)",
        ),
        ("max_time", "T", "training time: 90s, 30m, 2h"),
        ("max_episodes", "N", "whole episodes over all workers"),
        ("stop_at_return", "R", "the mean raw score of 100 episodes"),
    ],
    "several machines": [
        ("wait_timeout", "T", "how long a task waits for one that is missing (default: 10m)")
    ],
    "the run directory": [("save_every", "T", "time between checkpoints (default: 60s)")],
}

_DESCRIPTION = """Train an agent with asynchronous workers and a TensorFlow parameter server.

  asyncrl-train --env CartPole
  asyncrl-train --env Breakout --workers 8 --max-time 30m
  asyncrl-train --env my_envs:Maze --algo dqn --set env.kwargs.size=9
  asyncrl-train --resume runs/demo --steps 5M
  asyncrl-train --env Breakout --hosts localhost:6,a:8,b:8"""
_PLACEMENT_FLAGS = ("cluster", "task", "hosts", "ps_tasks", "remote_python")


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
    add("--allow-open-ports", action="store_true", help="run where ports cannot be confined")
    for title, flags in _SETTING_FLAGS.items():
        for name, metavar, line in flags:
            groups[title].add_argument(_flag(name), metavar=metavar, help=line)
    add = groups["what to train"].add_argument
    add("--lstm", action="store_const", const=True, help="give the networks a memory")
    add("--env-python", metavar="PATH", help="run the environments under this interpreter")
    add("--init-from", type=Path, metavar="FILE", help="start from this checkpoint's weights")
    add = groups["the run directory"].add_argument
    add("--out", type=Path, metavar="DIR", help="default: runs/ENV-ALGO-DATE-TIME")
    add("--resume", type=Path, metavar="DIR", help="go on with the run in this directory")
    add = parser.add_argument_group("settings (preset < file < flags and --set)").add_argument
    add("--config", type=Path, metavar="FILE", help="YAML or JSON, such as a run's config.yaml")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; repeatable")
    add("--dry-run", action="store_true", help="print the complete settings and start nothing")
    return parser


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _request(arguments: argparse.Namespace) -> Request:
    values: dict[str, Any] = vars(arguments)
    names = [name for flags in _SETTING_FLAGS.values() for name, _, _ in flags]
    given = {name: values[name] for name in names}
    given |= {"network.lstm": arguments.lstm, "env.python": arguments.env_python}
    flags = to_layer({key: value for key, value in given.items() if value is not None})
    settings = merge(flags, *map(parse_assignment, arguments.set))
    others = ("config", "out", "resume", "init_from", "allow_open_ports", *_PLACEMENT_FLAGS)
    return Request(settings, **{name: values[name] for name in others})


def _train() -> int:
    arguments = _parser().parse(sys.argv[1:])
    request = _request(arguments)

    # These bring in NumPy and Gymnasium, which --help has no need to wait for.
    from asyncrl.cli.progress import format_score, open_display
    from asyncrl.training.launch import launch, settings_as_yaml
    from asyncrl.training.signals import Interrupted

    try:
        if arguments.dry_run:
            deliver(settings_as_yaml(request).rstrip())
            return 0
        with open_display() as display:
            outcome = launch(request, display)
    except Interrupted as interrupted:
        say(str(interrupted), sys.stderr)
        return 128 + interrupted.number
    if outcome is None:
        return 0
    run, settings = outcome
    score = "" if run.return_mean is None else f", with a score of {format_score(run.return_mean)}"
    say(
        f"Stopped by {run.stopped_by} at step {run.steps:,}, after {run.episodes:,} episodes{score}"
    )
    for name, mean in run.policy_return_means.items():
        say(f"Policy {name}: {format_score(mean)}")
    say(f"Saved: {run.checkpoint}")
    trust = " --trust" if settings.env.imports() or settings.agent_imports() else ""
    say(f"Watch it play: {_command('eval')} {_quoted(run.best_checkpoint)} --render{trust}")
    if run.stopped_by not in signal.Signals.__members__:
        return 0
    again = [_command("train"), "--resume", _quoted(run.directory)]
    for name in _PLACEMENT_FLAGS:
        if (value := getattr(request, name)) is not None:
            again += [_flag(name), shlex.quote(str(value))]
    say("Go on with it: " + " ".join(again + ["--allow-open-ports"] * request.allow_open_ports))
    return 128 + signal.Signals[run.stopped_by]


def _command(name: str) -> str:
    """A sibling command, spelt so that it works where this one did."""
    called_as = Path(os.environ.get("ASYNCRL_CALLED_AS", sys.argv[0]))
    sibling = called_as.with_name(f"asyncrl-{name}")
    on_path = shutil.which(sibling.name)
    if not sibling.exists() or (on_path and sibling.samefile(on_path)):
        return sibling.name
    return _quoted(sibling) if sibling.parent != Path() else f"./{sibling}"


def _quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def main() -> None:
    run_command("asyncrl-train", _train)


if __name__ == "__main__":
    main()
