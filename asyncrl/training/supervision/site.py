"""What a keeper is asked to run, and what it has to tell."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from asyncrl.distributed.cluster import Cluster, Task
from asyncrl.errors import RunError


@dataclass(frozen=True)
class Site:
    """The tasks that one command runs on one machine."""

    cluster: Cluster
    tasks: list[Task]
    convolutions: bool
    """Whether TensorFlow is set up for them, which it can only be as it is imported."""
    wait_timeout: float | None = None
    """If given, it holds in place of the master's."""
    expected: dict[str, str] = field(default_factory=dict)
    """The `env` and `algo` that this command's own flags name."""
    say: Callable[[str], None] = lambda text: None
    resources: dict[str, Any] = field(default_factory=dict)
    """Those that this command's own flags name. They hold in place of the master's."""
    beside_master: bool = False
    """Then the master's command ends the tasks, and an ending on the board is an earlier run's."""


Kind = Literal["output", "setback", "refused", "abandoned", "fatal", "convolutions", "done"]
"""A line to show; a failure that is being mended; bad input; a failure that is not being mended;
one that ends the run; a wish for a site with convolutions; the end of the run."""


class Event(NamedTuple):
    kind: Kind
    tasks: list[Task]
    text: str = ""
    detail: str = ""
    """A traceback, or one line."""


class Fatal(RunError):
    """A fault of the problem rather than of one machine, such as a NaN. No restart mends it."""
