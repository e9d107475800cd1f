"""The checkpoint file: plain HDF5 arrays and JSON. docs/checkpoints.md describes the format.

HDF5 only ever sees bytes in memory, so its file lock cannot come between a reader and a writer,
and a full disk is an ordinary `OSError`.
"""

import hashlib
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import h5py
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from asyncrl.config import resolve
from asyncrl.config.settings import Settings
from asyncrl.envs.policies import Policies, qualified, unqualified
from asyncrl.envs.space_json import policies_from_json, policies_to_json
from asyncrl.errors import InputError
from asyncrl.runs.atomic import write_atomically
from asyncrl.runs.migration import migrated
from asyncrl.version import FORMAT_VERSION, __version__

_CHECKSUM = "sha256"
_NORMALIZERS = "normalizers"
_LEAST_OBJECT_BYTES = 100
"""HDF5 spends more than this on each object. Only links that repeat an object take less."""
_DEEPEST_PATH = 64

UNTRAINED = "non_trainable"
"""The role of frozen weights and of the statistics of layers."""

Count = Annotated[int, Field(ge=0, le=2**53)]
Arrays = dict[str, dict[str, dict[str, np.ndarray]]]
"""By optimizer group, then by role (weights, target, a moment), then by layer and variable."""


class History(BaseModel):
    """How far a run has come: all that it needs, beside the arrays, to go on."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    steps: Count = 0
    episodes: Count = 0
    updates: dict[str, Count] = {}
    target_step: Count = 0
    seconds: float = Field(default=0.0, ge=0)
    progress: float = Field(default=0.0, ge=0, le=1)
    """The fraction of the schedules that has passed."""
    recent_scores: list[float] = []
    leading_scores: list[float] = []
    """The recent scores of the workers that explore least."""
    policy_scores: dict[str, list[float]] = {}
    """The recent scores of each policy, if there are several policies."""
    scored_from: Count = 0
    """Evaluations of earlier steps were measured in another way, before a resume changed it."""
    best_score: float | None = None
    wrapper_state: dict[str, JsonValue] = {}
    """The running statistics in one environment's wrappers."""


@dataclass(frozen=True)
class Checkpoint:
    settings: Settings
    policies: Policies
    history: History
    arrays: Arrays
    normalizers: dict[str, np.ndarray] = field(default_factory=dict)
    """Running moments, named POLICY/NORMALIZER."""

    def named(self, group: str, role: str) -> dict[str, np.ndarray]:
        return self.arrays.get(group, {}).get(role, {})

    def network(self, group: str) -> dict[str, np.ndarray]:
        """All its weights, whether they train or not."""
        return self.named(group, "weights") | self.named(group, UNTRAINED)


class Damaged(InputError):
    """The file could be read, but it does not hold what was written."""


def write_checkpoint(path: Path, checkpoint: Checkpoint, like: Path | None = None) -> None:
    """A new file gets the permissions of `like`."""
    write_atomically(path, to_bytes(checkpoint), like)


def to_bytes(checkpoint: Checkpoint) -> bytes:
    metadata = {
        "asyncrl_version": __version__,
        "settings": checkpoint.settings.model_dump(),
        "spaces": policies_to_json(checkpoint.policies),
        "history": checkpoint.history.model_dump(),
    }
    datasets: dict[str, Any] = {"metadata": np.bytes_(json.dumps(metadata, allow_nan=False))}
    for group, roles in checkpoint.arrays.items():
        for role, arrays in roles.items():
            for name, array in arrays.items():
                datasets["/".join(["policies", *unqualified(group), role, name])] = array
    for name, moments in checkpoint.normalizers.items():
        datasets["policies/" + name.replace("/", f"/{_NORMALIZERS}/")] = moments
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION
        file.attrs["step"] = checkpoint.history.steps
        file.attrs[_CHECKSUM] = np.bytes_(_checksum(datasets))
        file.update(datasets)
    return image.getvalue()


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a file that may come from a stranger. It takes no more memory than its own size."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.")
        image = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from None
    return from_bytes(image, path)


def from_bytes(image: bytes, path: Path) -> Checkpoint:
    try:
        with h5py.File(io.BytesIO(image), "r") as file:
            version = _version_of(file)
            if version <= FORMAT_VERSION:
                datasets = _read_datasets(file, len(image))
                if version > 1 or _CHECKSUM in file.attrs:
                    _verify_checksum(file, datasets)
                metadata = json.loads(bytes(datasets.pop("metadata")))
                return _parse(*migrated(version, metadata, datasets))
    except Exception as error:  # HDF5, JSON and the settings each have errors of their own.
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        reason = " ".join(reason.split())[:200].rstrip(".")
        raise Damaged(f"{path} is damaged or is not an asyncrl checkpoint: {reason}.") from None
    raise InputError(
        f"{path} has format version {version}, and asyncrl {__version__} reads up to "
        f"{FORMAT_VERSION}. Upgrade asyncrl."
    )


def _version_of(file: h5py.File) -> int:
    if "format_version" not in file.attrs:
        raise KeyError("format_version")
    attribute = file.attrs.get_id("format_version")
    if attribute.shape != () or attribute.dtype.kind not in "iu":
        raise ValueError("its format_version is not a number")
    version = int(file.attrs["format_version"])
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    return version


def _checksum(datasets: dict[str, Any]) -> bytes:
    """Hash each dataset's path, shape and bytes, so that a lost or renamed one is noticed too."""
    digest = hashlib.sha256()
    for path, array in sorted(datasets.items()):
        digest.update(f"{path} {list(array.shape)}\n".encode())
        digest.update(array.tobytes())
    return digest.hexdigest().encode()


def _verify_checksum(file: h5py.File, datasets: dict[str, Any]) -> None:
    is_there = _CHECKSUM in file.attrs and file.attrs.get_id(_CHECKSUM).shape == ()
    if not is_there or file.attrs.get_id(_CHECKSUM).dtype != "S64":
        raise ValueError("it has no checksum")
    if bytes(file.attrs[_CHECKSUM]) != _checksum(datasets):
        raise ValueError("its arrays and settings do not match their checksum")


def _read_datasets(file: h5py.File, size: int) -> dict[str, Any]:
    """Every dataset by path, refusing what leads out of the file or is larger than it."""
    datasets = {}
    pending = [("", file)]
    objects = size // _LEAST_OBJECT_BYTES
    while pending:
        prefix, group = pending.pop()
        for name in group:
            path = prefix + name
            objects -= 1
            if objects < 0 or path.count("/") > _DEEPEST_PATH:
                raise ValueError("it has too many entries")
            if not isinstance(group.get(name, getlink=True), h5py.HardLink):
                raise ValueError(f"{path} is a link")
            item = group[name]
            if isinstance(item, h5py.Group):
                pending.append((f"{path}/", item))
                continue
            if item.is_virtual or item.external or item.chunks or item.dtype.kind not in "fS":
                raise ValueError(f"{path} is not a plain array")
            size -= item.nbytes
            if size < 0 or item.id.get_storage_size() != item.nbytes:
                raise ValueError(f"{path} declares more data than the file holds")
            datasets[path] = item[()]
    return datasets


def _parse(metadata: dict[str, Any], datasets: dict[str, Any]) -> Checkpoint:
    arrays: Arrays = {}
    normalizers = {}
    for path, array in datasets.items():
        policy, group, rest = path.removeprefix("policies/").split("/", 2)
        dtype = "float64" if group == _NORMALIZERS else "float32"
        if array.dtype != dtype or not np.isfinite(array).all():
            raise ValueError(f"{path} should hold finite {dtype} numbers")
        if group == _NORMALIZERS:
            normalizers[f"{policy}/{rest}"] = array
        else:
            role, name = rest.split("/", 1)
            arrays.setdefault(qualified(policy, group), {}).setdefault(role, {})[name] = array
    settings = resolve.check(metadata["settings"])
    return Checkpoint(
        settings,
        policies_from_json(metadata["spaces"], settings.env),
        History.model_validate(metadata["history"]),
        arrays,
        normalizers,
    )
