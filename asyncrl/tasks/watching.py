"""How a worker's environments are watched: their time limits, their faults and their progress."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrl import timeouts
from asyncrl.config.secrets import redact
from asyncrl.config.settings import Settings
from asyncrl.envs.batch import BatchWrapper, EnvBatch, Monitor, Step
from asyncrl.envs.spaces import Observations
from asyncrl.errors import InputError, user_traceback
from asyncrl.processes.heartbeat import BUILDING, CLOSING, RESETTING, STEPPING, Limit
from asyncrl.processes.supervisor import FatalError
from asyncrl.tasks.connection import RunConnection


class WorkerMonitor(Monitor):
    recovers = True

    def __init__(self, connection: RunConnection, settings: Settings) -> None:
        self.steps, self.leaves_behind = 0, not settings.repeatable
        self.stepping = connection.heartbeat.limit(STEPPING, settings.hang_timeout)
        self.resetting = connection.heartbeat.limit(RESETTING, settings.stall_timeout)
        self._connection, self._settings = connection, settings

    def progress(self, steps: int) -> None:
        self.steps += steps
        self._connection.on_progress()

    def fault(self, text: str) -> None:
        self._connection.notify("dropped", redact(text))

    def building(self) -> Limit:
        return self._connection.heartbeat.limit(BUILDING, self._settings.stall_timeout)

    def closing(self) -> Limit:
        return self._connection.heartbeat.limit(CLOSING, timeouts.CLOSE)


class TimeLimited(BatchWrapper):
    """A batch whose calls have a time limit, which each copy's progress renews."""

    def __init__(self, envs: EnvBatch, monitor: WorkerMonitor) -> None:
        super().__init__(envs)
        self._monitor = monitor

    def reset(self, seeds: Sequence[int]) -> dict[str, Observations]:
        with self._monitor.resetting:
            return self.inner.reset(seeds)

    def step(self, actions: dict[str, np.ndarray]) -> dict[str, Step]:
        with self._monitor.stepping:
            return self.inner.step(actions)

    def call(self, method: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
        """A restart would only meet the same call again, so a failure ends the run."""
        try:
            with self._monitor.building():
                self.inner.call(method, arguments, keywords)
        except Exception as error:
            cause = f" {error}" if isinstance(error, InputError) else f"\n{user_traceback(error)}"
            raise FatalError(f"control.call_envs({method!r}) failed:{cause}") from None

    def judge_goals(self, steps: list[Any]) -> Any:
        with self._monitor.stepping:
            return self.inner.judge_goals(steps)

    def wrapper_state(self) -> dict[str, Any]:
        with self._monitor.stepping:
            return self.inner.wrapper_state()

    def close(self) -> None:
        with self._monitor.closing():
            self.inner.close()
