"""Whether a run is learning, and if it is not, the likely cause and what to try next."""

import math
from collections import Counter, deque
from statistics import fmean, median

from asyncrl.config.compatibility import why_no_memory
from asyncrl.config.presets import ActorCriticSettings
from asyncrl.config.settings import Settings
from asyncrl.config.units import format_score
from asyncrl.envs.policies import Policies, agents_in
from asyncrl.master.metrics import WINDOW
from asyncrl.rl.moments import FEWEST_SCORES, is_clearly_better
from asyncrl.runs.metrics import Row

_FEWEST_EPISODES = 10
_FIRST_EPISODES = 20
_FEW_UPDATES = 30
_EARLY_SECONDS, _EARLY_PROGRESS, _LONG_SECONDS = 10.0, 0.5, 1800.0
"""A run is first judged once it is past both of the first two, or past the third."""
_WARM_UPS = 3
_EARLIER = 0.75
"""The share of the steps after which scores are compared with the latest, to see if they rise."""
_STEPS_BETWEEN_SAMPLES = 1.02
_COLLAPSED_ENTROPY = 0.05
"""As a share of a uniform choice's, or of a continuous action's first width."""
_FIRST_GAUSSIAN_ENTROPY = 0.92
_NOTHING_EXPLAINED = 0.1
_NEARLY_ALL = 0.98
_NOTABLE_GAIN = 0.1
"""As a share of the whole gain over random play."""
_LONGEST_USUAL_EPISODE = 5000
_FEW_STEPS_FOR_IMAGES = 500_000


class Diagnosis:
    """Training scores are compared with random play's, or else with those of the first episodes."""

    def __init__(
        self, settings: Settings, policies: Policies, random_scores: list[float], is_new: bool
    ) -> None:
        """`is_new` says that the run starts from untrained weights."""
        self._settings = settings
        self._spaces = next(iter(policies.values()))
        # What one agent wins another may lose, so their mean score says nothing.
        self._compares = agents_in(policies) == 1
        self._is_measured = len(random_scores) >= FEWEST_SCORES
        self._baseline = random_scores if self._is_measured else []
        self._awaits_baseline = is_new and not self._is_measured
        self._samples: list[tuple[int, list[float]]] = []
        self._scores: list[float] = []
        self._row: Row = {}
        self._episodes = 0
        self._explained: deque[float] = deque(maxlen=5)
        self._entropy: float | None = None
        self._has_judged_early = False

    def add(self, row: Row, scores: list[float]) -> None:
        """A row of metrics, and the scores of the latest episodes, oldest first."""
        if self._awaits_baseline and len(scores) >= 2 * FEWEST_SCORES:
            self._baseline = scores[: min(len(scores) // 2, _FIRST_EPISODES)]
            self._awaits_baseline = False
        # The scores may be from one worker, which has far fewer episodes than the whole run.
        self._episodes = row["episodes"] if len(scores) == WINDOW else len(scores)
        # While the window still holds the run's first episodes, its later half is fairer.
        self._row, self._scores = row, scores[-max(self._episodes // 2, FEWEST_SCORES) :]
        if not self._samples or row["step"] > _STEPS_BETWEEN_SAMPLES * self._samples[-1][0]:
            self._samples.append((row["step"], self._scores))
        if (explained := row.get("explained_variance")) is not None:
            self._explained.append(explained)
        self._entropy = row.get("entropy", self._entropy)

    def early_warning(self, progress: float) -> str | None:
        """At most one. A score that is rising gets none."""
        row, settings = self._row, self._settings
        steps_of_each = row["step"] / (settings.workers * settings.envs_per_worker)
        # A few scores would mostly be from before the first updates.
        has_evidence = self._episodes >= WINDOW or steps_of_each > _LONGEST_USUAL_EPISODE
        if settings.replay.name != "none":  # Nothing is learned during the warm-up.
            has_evidence &= row["step"] > _WARM_UPS * settings.replay.warmup
        is_halfway = row["time"] > _EARLY_SECONDS and progress > _EARLY_PROGRESS and has_evidence
        is_due = row["updates"] and (is_halfway or row["time"] > _LONG_SECONDS)
        if self._has_judged_early or not is_due:
            return None
        warning = None if self._is_rising() else self.final_warning()
        self._has_judged_early = warning is not None
        return warning

    def final_warning(self) -> str | None:
        if not self._scores:
            return (
                "no episode has ended, so there is no score. If episodes have no end of their own, "
                "set env.max_episode_steps. If they are only long, train for longer."
            )
        is_known = self._baseline and self._compares and self._episodes >= _FEWEST_EPISODES
        if not is_known or is_clearly_better(self._scores, self._baseline):
            return None
        if median(self._scores) > max(self._baseline):  # A few good scores may vary widely.
            return None
        rival = "random play" if self._is_measured else "its first, nearly random episodes"
        return (
            f"the agent scores {format_score(fmean(self._scores))}, which is not clearly better "
            f"than {rival} ({format_score(fmean(self._baseline))}). {self._cause()}"
        )

    def final_note(self) -> str | None:
        """For a run that has learned, but not all that it could."""
        return self._rising() if self._is_rising() else None

    def _rising(self) -> str:
        """Raising one limit does nothing while the other one stays."""
        limits = {"--steps": self._settings.steps, "--max-time": self._settings.max_time}
        flags = " and ".join(flag for flag, limit in limits.items() if limit) or "--steps"
        return f"The score is still rising. Train for longer, with a higher {flags}."

    def _cause(self) -> str:
        seen = Counter(self._scores + [x for _, scores in self._samples for x in scores])
        if max(seen.values()) >= _NEARLY_ALL * seen.total():
            what = f"{'Every' if len(seen) == 1 else 'Nearly every'} episode scored the same"
            what = "No reward was ever seen" if seen.keys() == {0} else what
            return (
                f"{what}, so there was little to learn from. Reward progress towards the goal, or "
                "start some episodes nearer to it."
            )
        if (updates := self._row["updates"]) < _FEW_UPDATES:
            return f"It has made only {updates} update(s). Train for longer."
        if self._is_rising():
            return self._rising()
        if self._has_collapsed():
            return (
                "The policy's entropy has collapsed, so it has stopped exploring. Raise "
                "algo.entropy_weight, or lower optimizer.learning_rate."
            )
        best = max((scores for _, scores in self._samples if scores), key=fmean, default=[])
        if is_clearly_better(best, self._baseline) and is_clearly_better(best, self._scores):
            return (
                f"It had reached {format_score(fmean(best))}, so use the best checkpoint. A lower "
                "optimizer.learning_rate may keep it from falling back."
            )
        if self._settings.convolutions and self._row["step"] < _FEW_STEPS_FOR_IMAGES:
            return "Learning from images often takes a million steps or more. Train for longer."
        if self._explained and fmean(self._explained) < _NOTHING_EXPLAINED:
            return (
                "The value estimate explains nothing of the returns. Check that the observation "
                f"shows what the reward depends on.{self._memory_advice()}"
            )
        return (
            "Check that actions affect the reward. Then train for longer, or start a new run with "
            "another --algo."
        )

    def _memory_advice(self) -> str:
        if self._settings.network.lstm or why_no_memory(self._settings):
            return ""
        return " If that lies in earlier steps, start a new run with --lstm."

    def _is_rising(self) -> bool:
        earlier = [x for step, x in self._samples if step <= _EARLIER * self._row["step"]]
        if not earlier or not is_clearly_better(self._scores, earlier[-1]):
            return False
        now, then = fmean(self._scores), fmean(earlier[-1])
        return not self._baseline or now - then > _NOTABLE_GAIN * (now - fmean(self._baseline))

    def _has_collapsed(self) -> bool:
        if self._entropy is None or not isinstance(self._settings.algo, ActorCriticSettings):
            return False
        actions = self._spaces.actions
        of_choices = _COLLAPSED_ENTROPY * sum(map(math.log, actions.branches))
        of_amounts = actions.amounts * (_FIRST_GAUSSIAN_ENTROPY + math.log(_COLLAPSED_ENTROPY))
        return self._entropy < of_choices + of_amounts
