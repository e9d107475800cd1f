"""A task's side of the commands that a script's callbacks give."""

from collections.abc import Callable

from asyncrl.distributed.messages import Command
from asyncrl.envs.batch import EnvBatch
from asyncrl.learning.budget import Budget
from asyncrl.learning.replica import Replica
from asyncrl.learning.state import Status


class SteeredBudget(Budget):
    """It follows new commands before it says whether to go on, since they may change a limit."""

    def __init__(
        self, replica: Replica, envs: EnvBatch | None, fetch: Callable[[int], list[Command]]
    ) -> None:
        """`fetch` gives the commands from a number on. Those so far are followed at once."""
        super().__init__(replica.settings)
        self.followed = 0
        self._replica, self._envs, self._fetch = replica, envs, fetch
        self._follow()

    def pauses_workers(self, status: Status) -> bool:
        if status.commands > self.followed:
            self._follow()
        return super().pauses_workers(status)

    def _follow(self) -> None:
        for kind, content in self._fetch(self.followed):
            self.followed += 1
            if kind == "set":
                self._replica.change(content)
                self.settings = self._replica.settings
            elif self._envs is not None:
                self._envs.call(*content)
