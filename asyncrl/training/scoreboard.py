"""What the master makes of the workers' episodes."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

from asyncrl.envs.policies import SOLE, qualified
from asyncrl.envs.scoring import info_means
from asyncrl.runs.checkpoint import History
from asyncrl.training.reports import Report, Wrappers
from asyncrl.training.request import Run

WINDOW = 100


class Scoreboard:
    def __init__(self, start: History) -> None:
        self.recent_scores = deque(start.recent_scores, WINDOW)
        self._lengths: deque[int] = deque(maxlen=WINDOW)
        self._by_exploration: dict[float, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))
        self._by_policy: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=WINDOW))
        for policy, scores in start.policy_scores.items():
            self._by_policy[policy] += scores
        self._restored = start.leading_scores
        self._wrappers: Wrappers = (0, start.wrapper_state)
        self._exploration: dict[str, float] = {}
        self._news: Counter[float] = Counter()
        self._infos: deque[dict[str, float]] = deque(maxlen=WINDOW)

    def add(self, reports: Iterable[Report]) -> None:
        episodes = []
        for report in reports:
            if (wrappers := report["wrappers"]) and wrappers[0] > self._wrappers[0]:
                self._wrappers = wrappers  # Those of a restarted worker know less.
            if (exploration := report["exploration"]) is not None:
                self._exploration[report["task"]] = exploration
                episodes += [(*episode, exploration) for episode in report["episodes"]]
        for _, score, length, policy, info, exploration in sorted(episodes, key=lambda x: x[0]):
            if policy != SOLE:
                self._by_policy[policy].append(score)
            self.recent_scores.append(score)
            self._lengths.append(length)
            self._infos.append(info)
            self._by_exploration[exploration].append(score)
            self._news[exploration] += 1

    def leading_scores(self, lost: Collection[str] = ()) -> list[float]:
        """The latest scores of the least exploring workers, leaving out those that are lost."""
        return [*self._restored, *self._by_exploration[self._least_exploration(lost)]][-WINDOW:]

    def remembered(self, lost: Collection[str] = ()) -> dict[str, Any]:
        """Its part of a checkpoint's `History`."""
        return {
            "recent_scores": list(self.recent_scores),
            "leading_scores": self.leading_scores(lost),
            "policy_scores": {name: list(scores) for name, scores in self._by_policy.items()},
            "wrapper_state": self._wrappers[1],
        }

    def policy_means(self) -> dict[str, float]:
        """Empty if there is only one policy."""
        return {name: fmean(scores) for name, scores in sorted(self._by_policy.items()) if scores}

    def take_news(self, lost: Collection[str] = ()) -> int:
        """How many episodes those workers have finished since the last call."""
        news = self._news[self._least_exploration(lost)]
        self._news.clear()
        return news

    def _least_exploration(self, lost: Collection[str]) -> float:
        levels = [level for worker, level in self._exploration.items() if worker not in lost]
        return min(levels or self._exploration.values(), default=0.0)

    def figures(self) -> dict[str, float | None]:
        """Means over the latest episodes."""
        return {
            "return_mean": mean(self.recent_scores),
            **{qualified(name, "return_mean"): x for name, x in self.policy_means().items()},
            "length_mean": mean(self._lengths),
            **{f"info/{k}": x for k, x in info_means(self._infos).items()},
        }


def mean(values: Collection[float]) -> float | None:
    return fmean(values) if values else None


def outcome_of(run: Path | None, saved: History, stopped_by: str) -> Run:
    score, each = mean(saved.recent_scores), Scoreboard(saved).policy_means()
    return Run(run, saved.steps, saved.episodes, score, stopped_by, each)
