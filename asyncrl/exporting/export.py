"""Exporting a policy. The files appear only after the export check has passed."""

import importlib.util
import re
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from asyncrl.algorithms.policy_set import make_algorithm
from asyncrl.envs.policies import SOLE, Policies
from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.errors import InputError, RunError, did_you_mean, install_command
from asyncrl.evaluation.options import Options, check_options
from asyncrl.evaluation.trust import trusted_agent
from asyncrl.exporting.check import largest_error
from asyncrl.exporting.formats import FORMATS
from asyncrl.exporting.note import note_text
from asyncrl.exporting.scores import describe_scores, unscored
from asyncrl.exporting.standalone import standalone
from asyncrl.runs.atomic import copy_permissions, write_atomically
from asyncrl.runs.checkpoint import Checkpoint

_SUFFIXES = {"keras": ".keras", "saved-model": None, "onnx": ".onnx"}
_LARGEST_ERROR = 1e-3
"""Far above rounding, and far below a layer that was converted wrongly."""


class ExportRequest(NamedTuple):
    out: Path
    format: str | None = None
    agent: str | None = None
    policy: str | None = None
    """With "softmax", the export also samples an action."""
    episodes: int | None = None


class Exported(NamedTuple):
    note: Path
    error: float
    """The largest difference from the agent that the export check found."""
    scores: list[str]
    why_unscored: str | None


def export_policy(
    path: Path,
    checkpoint: Checkpoint,
    options: Options,
    request: ExportRequest,
    prepare_env: Callable[[Checkpoint, Options], None] = lambda *_: None,
) -> Exported:
    """`options` say what is trusted. `prepare_env` is called before the environment is built."""
    agent, out = trusted_agent(path, checkpoint, options.network, options.trust), request.out
    kind, policy = _check_format(out, request.format), _policy_of(agent.policies, request.agent)
    if request.episodes is not None:
        episodes = request.episodes and check_options(episodes=request.episodes).episodes
        options = options.model_copy(update={"episodes": episodes})
    try:
        _check_destination(out, kind)
        scored = _policies_to_score(agent, policy, request.policy, options)

        out.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(".partial", ".export.", out.parent.absolute()) as folder,
            globals_preserved(),
        ):
            draft, note = Path(folder, "policy" + (_SUFFIXES[kind] or "")), Path(folder, "note")
            model, error = _write(agent, policy, kind, draft, request.policy == "softmax")
            describe = partial(note_text, agent, policy, model, out, kind)
            for_now = [unscored(checkpoint, *x) for x in scored.items()]
            note.write_text(describe(for_now), "utf-8", "replace")
            for new, destination in ((draft, out), (note, _note_of(out))):
                copy_permissions(destination, new)
                new.replace(destination)
        # Scoring comes last, because an environment may hang, crash or change the directory.
        note = _note_of(out).absolute()
        scores, why_unscored = describe_scores(path, checkpoint, policy, scored, prepare_env)
        write_atomically(note, describe(scores).encode(errors="replace"))
    except OSError as problem:
        raise InputError(f"cannot write {out}: {problem.strerror}.") from None
    return Exported(_note_of(out), error, scores, why_unscored)


def _policies_to_score(
    checkpoint: Checkpoint, policy: str, wanted: str | None, options: Options
) -> dict[str, Options]:
    """The exported policy and the default of `asyncrl-eval`, keyed by their descriptions."""
    algorithm = make_algorithm(checkpoint.settings, checkpoint.policies[policy])
    samples = any(x.policy == "softmax" for x in algorithm.evaluation_behaviours())
    if wanted not in (None, "greedy", "softmax" if samples else "greedy"):
        choices = "greedy or softmax" if samples else "only greedy"
        raise InputError(f"this agent's exported policy can be {choices}, not {wanted!r}.")
    scored = {"The greedy policy, which is the output `action`,": "greedy"}
    if samples:
        where = (
            "the output `sampled_action`"
            if wanted == "softmax"
            else "in an export with `--policy softmax`"
        )
        scored[f"The softmax policy, which `asyncrl-eval` uses and which is {where},"] = "softmax"
    return {k: options.model_copy(update={"policy": x, "epsilon": 0.0}) for k, x in scored.items()}


def _write(
    checkpoint: Checkpoint, policy: str, kind: str, draft: Path, samples: bool
) -> tuple[Any, float]:
    """Returns the Keras model, and the error of what was written."""
    model = standalone(checkpoint, policy, samples)
    advice = "" if kind == "saved-model" else " Try --format saved-model, which takes any layer."
    try:
        error = largest_error(checkpoint, policy, FORMATS[kind](model, draft), model.input)
    except (OSError, InputError):
        raise
    except Exception as problem:  # Each library has errors of its own.
        reason = _root_cause(problem)
        raise RunError(f"this network could not be exported as {kind}: {reason}.{advice}") from None
    if not error <= _LARGEST_ERROR:
        raise RunError(f"the {kind} export differs from the agent by {error:.2g}.{advice}")
    return model, error


def _root_cause(problem: BaseException) -> str:
    """The innermost error's message. Keras wraps it in the configuration of each outer layer."""
    while (inner := problem.__cause__ or problem.__context__) is not None:
        problem = inner
    text = re.sub(r"\x1b\[\d*m", "", str(problem))
    return " ".join(text.split())[:300].rstrip(".")


def _note_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.md")


def _check_format(out: Path, kind: str | None) -> str:
    by_suffix = next((k for k, suffix in _SUFFIXES.items() if suffix == out.suffix), None)
    kind = kind or by_suffix
    if kind not in _SUFFIXES:
        hint = did_you_mean(str(kind), _SUFFIXES) if kind else ""
        raise InputError(f"--format should be keras, saved-model or onnx.{hint}")
    if (by_suffix or "saved-model") != kind:
        suffix = _SUFFIXES[kind]
        needs = f"end in {suffix}" if suffix else "be a directory's name, without .keras or .onnx"
        raise InputError(f"for --format {kind}, {out} should {needs}.")
    if kind == "onnx" and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        command = install_command("tf2onnx", "onnxruntime")
        raise InputError(f"an ONNX export needs two more packages: {command}")
    return kind


def _check_destination(out: Path, kind: str) -> None:
    """A file is replaced. A directory may hold more than a model, so it never is."""
    if out.is_dir():
        if kind != "saved-model" or any(out.iterdir()) or not out.name:
            raise InputError(f"{out} is a directory that is in use. Choose another --out.")
    elif out.exists() and kind == "saved-model":
        raise InputError(f"{out} is a file, but a SavedModel is a directory. Choose another --out.")
    note = _note_of(out)
    if note.exists() and b"exported by asyncrl" not in note.read_bytes():
        raise InputError(
            f"{note} exists, and is not the note of an earlier export. Choose another --out."
        )


def _policy_of(policies: Policies, agent: str | None) -> str:
    if agent is None and len(policies) == 1:
        return next(iter(policies))
    owners = {member: name for name, spaces in policies.items() for member in spaces.agents}
    owners |= {name: name for name in policies if name != SOLE}
    if agent in owners:
        return owners[agent]
    if not owners:
        raise InputError("--agent is only for an environment with several agents. Leave it out.")
    hint = did_you_mean(agent or "", owners)
    raise InputError(f"--agent should name the one to export: {', '.join(owners)}.{hint}")
