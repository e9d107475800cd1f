"""The training time, and what the master makes of the tasks' reports."""

import math
import time
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable
from statistics import fmean
from typing import Any

from asyncrl import timeouts
from asyncrl.distributed.messages import Report
from asyncrl.envs.policies import SOLE
from asyncrl.envs.portable.infos import success_in
from asyncrl.envs.scoring import info_means
from asyncrl.runs.checkpoint import History
from asyncrl.runs.metrics import Row

WINDOW = 100
"""The number of recent episodes that a mean score covers."""
LONGEST_TICK = 30.0
_LONGEST_WARM_UP = 5.0
"""A first rollout builds its graphs, which is start-up. One that takes longer counts in full."""
_SPEED_SECONDS = 10.0


class Scores:
    """Of the latest episodes. The leading scores are those of the least exploring live workers."""

    def __init__(self, start: History, lost: Collection[str] = ()) -> None:
        """`lost` is read again at each use."""
        self.recent = deque(start.recent_scores, WINDOW)
        self._lost = lost
        self._lengths: deque[int] = deque(maxlen=WINDOW)
        self._infos: deque[dict[str, float]] = deque(maxlen=WINDOW)
        self._by_exploration: dict[float, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._by_policy = {name: deque(x, WINDOW) for name, x in start.policy_scores.items()}
        self._restored = start.leading_scores
        self._wrappers = (0, start.wrapper_state)
        self._exploration: dict[str, float] = {}
        self._unseen: Counter[float] = Counter()

    def add(self, reports: Iterable[Report]) -> None:
        episodes = []
        for report in reports:
            if report.wrappers and report.wrappers[0] > self._wrappers[0]:
                self._wrappers = report.wrappers  # Those of a restarted worker know less.
            if report.exploration is not None:
                self._exploration[report.task] = report.exploration
                episodes += [(*episode, report.exploration) for episode in report.episodes]
        for _, score, length, policy, info, exploration in sorted(episodes, key=lambda x: x[0]):
            if policy != SOLE:
                self._by_policy.setdefault(policy, deque(maxlen=WINDOW)).append(score)
            self.recent.append(score)
            self._lengths.append(length)
            self._infos.append(info)
            self._by_exploration[exploration].append(score)
            self._unseen[exploration] += 1

    @property
    def leading(self) -> list[float]:
        return [*self._restored, *self._by_exploration[self._least_exploration()]][-WINDOW:]

    @property
    def success(self) -> float | None:
        return mean([x for x in map(success_in, self._infos) if x is not None])

    def take_new_count(self) -> int:
        """The number of leading episodes since the last call."""
        count, self._unseen = self._unseen[self._least_exploration()], Counter()
        return count

    def history(self) -> dict[str, Any]:
        """The scores' part of a checkpoint's `History`."""
        return {
            "recent_scores": list(self.recent),
            "leading_scores": self.leading,
            "policy_scores": {name: list(scores) for name, scores in self._by_policy.items()},
            "wrapper_state": self._wrappers[1],
        }

    def row(self) -> Row:
        return {
            "return_mean": mean(self.recent),
            **{f"{name}/return_mean": mean(x) for name, x in sorted(self._by_policy.items())},
            "length_mean": mean(self._lengths),
            **{f"info/{k}": x for k, x in info_means(self._infos).items()},
        }

    def _least_exploration(self) -> float:
        levels = [level for worker, level in self._exploration.items() if worker not in self._lost]
        return min(levels or self._exploration.values(), default=0.0)


class LearningMetrics:
    """Of the updates, the replays and the tasks' time."""

    def __init__(self, lost: Collection[str] = ()) -> None:
        self.skipped = 0
        self._lost = lost
        self._replay_sizes: dict[str, int] = {}
        self._reports: list[Report] = []

    def add(self, reports: list[Report]) -> None:
        self._reports += [report._replace(episodes=(), wrappers=None) for report in reports]
        self.skipped += sum(report.counts.get("skipped", 0) for report in reports)
        self._replay_sizes |= {x.task: x.replay_size for x in reports if x.replay_size is not None}

    def take_row(self) -> Row:
        """It covers the reports since the last call."""
        reports, self._reports = self._reports, []
        staleness = [x for report in reports for x in report.staleness]
        statistics, counts = defaultdict[str, list[float]](list), Counter[str]()
        seconds: dict[str, Counter[str]] = defaultdict(Counter)
        for report in reports:
            for name, value in report.statistics.items():
                statistics[name] += [value] * math.isfinite(value)
            seconds[report.task.partition(":")[0]].update(report.seconds)
            counts.update(report.counts)
        row: Row = {"staleness": mean(staleness), "staleness_max": max(staleness, default=None)}
        row |= {name: mean(values) for name, values in statistics.items() if values}
        if self.skipped:
            row["skipped_gradients"] = self.skipped
        if self._replay_sizes:
            row["replay_size"] = sum(
                x for k, x in self._replay_sizes.items() if k not in self._lost
            )
            row["replay_ratio"] = counts["replayed"] / counts["added"] if counts["added"] else None
        for job, activities in seconds.items():
            for activity, spent in activities.items():
                row[f"{job}_time/{activity}"] = round(spent / (activities.total() or 1), 4)
        return row


def episodes_in(reports: list[Report]) -> list[dict[str, Any]]:
    """In the form that a callback gets."""
    keys = ("step", "return", "length", "policy", "info")
    episodes: list[dict[str, Any]] = [
        {**dict(zip(keys, episode, strict=True)), "worker": int(report.task.partition(":")[2])}
        for report in reports
        for episode in report.episodes
    ]
    return sorted(episodes, key=lambda episode: episode["step"])


def mean(values: Collection[float]) -> float | None:
    return fmean(values) if values else None


class TrainingClock:
    """Adds to the time of a run's earlier stretches, leaving out this one's start-up."""

    def __init__(self, seconds: float, steps: int, longest_tick: float = LONGEST_TICK) -> None:
        self.seconds, self._longest_tick = seconds, longest_tick
        self.running = False
        self._warm_up = 0.0
        self._ticked_at: float | None = None
        self._samples = deque([(seconds, steps)])

    def tick(self, any_worker: bool) -> None:
        """The clock stands while no worker resets, acts or learns."""
        now, before = time.monotonic(), self._ticked_at
        self._ticked_at = now if any_worker else None
        if not any_worker:
            self.running = False
        elif before is not None and now - before < self._longest_tick:  # Or the run was suspended.
            if self.running:
                self.seconds += now - before
                return
            self._warm_up += now - before
            if self._warm_up > _LONGEST_WARM_UP:
                self.seconds += self._warm_up
                self.running, self._warm_up = True, 0.0

    def record(self, steps: int) -> None:
        """The first steps start the clock, and the tick in which they were made counts."""
        if not self.running:
            if steps > self._samples[-1][1]:
                self.seconds += timeouts.MASTER_TICK
                self.running, self._warm_up = True, 0.0
            self._samples = deque([(self.seconds, steps)])
        self._samples.append((self.seconds, steps))
        while self._samples[1][0] < self.seconds - _SPEED_SECONDS:
            self._samples.popleft()

    @property
    def steps_per_second(self) -> float:
        """Over the last ten seconds."""
        (then, earlier), (now, later) = self._samples[0], self._samples[-1]
        return max(0, later - earlier) / (now - then) if now > then else 0.0
