"""What a run tells a program that is following it, and how that program can stop it."""

from typing import Any, Literal

Topic = Literal["metrics", "episode", "checkpoint"]


class Listener:
    """This one hears nothing. No method may wait."""

    topics: frozenset[Topic] = frozenset()

    def tell(self, topic: Topic, items: list[dict[str, Any]]) -> None:
        pass

    def wants_stop(self) -> bool:
        return False
