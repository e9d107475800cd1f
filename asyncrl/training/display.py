"""What the master tells whoever is watching."""

from typing import NamedTuple, Protocol


class Standing(NamedTuple):
    steps: int
    seconds: float
    steps_per_second: float
    score: float | None
    workers: int
    seconds_left: float | None
    evaluated: float | None
    """The score of the latest evaluation."""


class Display(Protocol):
    def note(self, text: str) -> None: ...

    def warn(self, text: str) -> None: ...

    def show(self, standing: Standing) -> None:
        """Called several times a second."""
