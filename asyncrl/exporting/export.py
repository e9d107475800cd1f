"""An export from start to end. Nothing appears until it has been read back and found right."""

import importlib.util
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from asyncrl.envs.policies import SOLE, Policies
from asyncrl.envs.portable.seeding import globals_preserved
from asyncrl.errors import InputError, RunError, did_you_mean
from asyncrl.runs.checkpoint import Checkpoint

_SUFFIXES = {"keras": ".keras", "saved-model": None, "onnx": ".onnx"}
_LARGEST_ERROR = 1e-3
"""Far above rounding, and far below a layer that was converted wrongly."""


class Exported(NamedTuple):
    note: Path
    error: float
    """The largest that its trial found."""


def export_policy(
    checkpoint: Checkpoint, out: Path, kind: str | None, agent: str | None
) -> Exported:
    kind, policy = _check_kind(out, kind), _policy_of(checkpoint.policies, agent)
    try:
        _check_place(out, kind)
        out.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(".partial", ".export.", out.parent.absolute()) as folder,
            globals_preserved(),
        ):
            draft, note = Path(folder, "policy" + (_SUFFIXES[kind] or "")), Path(folder, "note")
            text, error = _write(checkpoint, policy, kind, draft, out)
            note.write_text(text, "utf-8", "replace")
            draft.replace(out)
            note.replace(_note_of(out))
    except OSError as problem:
        raise InputError(f"cannot write {out}: {problem.strerror}.") from None
    return Exported(_note_of(out), error)


def _write(
    checkpoint: Checkpoint, policy: str, kind: str, draft: Path, out: Path
) -> tuple[str, float]:
    """Returns its note, and its error."""
    # Only now, because importing TensorFlow takes seconds and bad input should not.
    from asyncrl.exporting.formats import FORMATS
    from asyncrl.exporting.note import write_up
    from asyncrl.exporting.standalone import STATE, standalone
    from asyncrl.exporting.trial import largest_error

    model = standalone(checkpoint, policy)
    memory = model.input[STATE].shape[1] if STATE in model.input else 0
    advice = "" if kind == "saved-model" else " Try --format saved-model, which takes any layer."
    try:
        FORMATS[kind].write(model, draft)
        error = largest_error(checkpoint, policy, FORMATS[kind].read(model, draft), memory)
    except (OSError, InputError):
        raise
    except Exception as problem:  # Each library has errors of its own.
        reason = _gist(problem)
        raise RunError(f"this network could not be exported as {kind}: {reason}.{advice}") from None
    if not error <= _LARGEST_ERROR:
        raise RunError(f"as {kind} the policy differs from the agent by {error:.2g}.{advice}")
    return write_up(checkpoint, policy, model, out, kind), error


def _gist(problem: BaseException) -> str:
    """Keras wraps the cause in the whole configuration of each layer around it."""
    while (inner := problem.__cause__ or problem.__context__) is not None:
        problem = inner
    text = re.sub(r"\x1b\[\d*m", "", str(problem))
    return " ".join(text.split())[:300].rstrip(".")


def _note_of(out: Path) -> Path:
    return out.with_name(f"{out.name}.md")


def _check_kind(out: Path, kind: str | None) -> str:
    by_suffix = next((k for k, suffix in _SUFFIXES.items() if suffix == out.suffix), None)
    kind = kind or by_suffix
    if kind not in _SUFFIXES:
        hint = did_you_mean(str(kind), _SUFFIXES) if kind else ""
        raise InputError(f"--format should be keras, saved-model or onnx.{hint}")
    if (by_suffix or "saved-model") != kind:
        suffix = _SUFFIXES[kind]
        needs = f"end in {suffix}" if suffix else "be a directory's name"
        raise InputError(f"for --format {kind}, {out} should {needs}.")
    if kind == "onnx" and not all(map(importlib.util.find_spec, ("tf2onnx", "onnxruntime"))):
        raise InputError("ONNX needs two more packages: pip install tf2onnx onnxruntime")
    return kind


def _check_place(out: Path, kind: str) -> None:
    """A file is replaced. A directory may hold more than a model, so it never is."""
    if out.is_dir():
        if kind != "saved-model" or any(out.iterdir()) or not out.name:
            raise InputError(f"{out} is a directory that is in use. Choose another --out.")
    elif out.exists() and kind == "saved-model":
        raise InputError(f"{out} is a file, and a SavedModel is a directory.")
    note = _note_of(out)
    if note.exists() and b"exported by asyncrl" not in note.read_bytes():
        raise InputError(f"{note} is no note of an earlier export. Choose another --out.")


def _policy_of(policies: Policies, agent: str | None) -> str:
    if agent is None and len(policies) == 1:
        return next(iter(policies))
    owners = {member: name for name, spaces in policies.items() for member in spaces.agents}
    owners |= {name: name for name in policies if name != SOLE}
    if agent in owners:
        return owners[agent]
    if not owners:
        raise InputError("--agent is for an environment with several agents.")
    hint = did_you_mean(agent or "", owners)
    raise InputError(f"--agent should say whose policy it is: {', '.join(owners)}.{hint}")
