"""The cores and the memory that this process may use, within the limits of cgroups and Slurm."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_PROC = Path("/proc/self")
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.high", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
"""A limit, the usage, and the prefix in memory.stat: in cgroup v2, and then in v1."""


def usable_cores() -> int:
    limits: list[float] = [len(os.sched_getaffinity(0))]
    for group in _cgroups("cpu"):
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # No limit is spelt "max", or -1.
                quota, period = (int(x) for f in files for x in (group / f).read_text().split())
                limits += [quota / period] * (quota > 0)
    limits += filter(None, [slurm_number("CPUS_PER_TASK"), slurm_number("CPUS_ON_NODE")])
    return math.ceil(min(limits))


def available_memory() -> int:
    """The free bytes. Cached files count as free, since the kernel gives them up first."""
    limits = [int(psutil.virtual_memory().available)]
    for group in _cgroups("memory"):
        for *files, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):
                limit, used = (int((group / name).read_text()) for name in files)
                stat = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                cached = sum(int(stat.get(f"{prefix}{x}active_file", 0)) for x in ("", "in"))
                limits.append(limit - used + cached)
    # Slurm may enforce its limit by watching the job, with no cgroup.
    if megabytes := slurm_number("MEM_PER_NODE") or slurm_number("MEM_PER_CPU") * slurm_number(
        "CPUS_ON_NODE"
    ):
        limits.append((megabytes << 20) - psutil.Process().memory_info().rss)
    return max(0, min(limits))


def slurm_number(name: str) -> int:
    """The value of a Slurm variable, or 0 if it is not set."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """The directories of this process's cgroup and of each one above it. All their limits hold."""
    with suppress(OSError):
        lines = (line.split(":", 2) for line in _lines("cgroup"))
        paths = {name: Path(path) for _, names, path in lines for name in names.split(",")}
        for mount in map(str.split, _lines("mountinfo")):
            root, mount_point, kind, options = mount[3], Path(mount[4]), mount[-3], mount[-1]
            is_version_1 = kind == "cgroup" and controller in options.split(",")
            cgroup = paths.get(controller if is_version_1 else "")
            if cgroup is not None and (is_version_1 or kind == "cgroup2"):
                inner = cgroup.relative_to(root) if cgroup.is_relative_to(root) else Path()
                yield from (mount_point / level for level in (inner, *inner.parents))


def _lines(name: str) -> list[str]:
    return (_PROC / name).read_text(errors="replace").splitlines()
