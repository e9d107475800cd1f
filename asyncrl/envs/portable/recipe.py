"""All that it takes to build one copy of an environment, as plain values."""

from __future__ import annotations

from typing import Any, NamedTuple


class Recipe(NamedTuple):
    name: str
    kwargs: dict[str, Any]
    wrappers: list[dict[str, Any]]
    """Each has a `name` and `kwargs`. The innermost comes first."""
    action_repeat: int
    step_limit: int | None
    render: bool
    context: dict[str, Any]
    """What a factory or a wrapper may ask for, by naming a parameter after it."""
    seed: int
    """For a simulator that takes one only when it starts."""

    @property
    def starts_anew(self) -> bool:
        """At an episode's end. The evaluator resets for itself, and twice would skip a level."""
        return self.context["run_mode"] != "eval"
