"""A peer's side of a race: the job that it is given, and the record that it leaves."""

import json
import sys
import time
from pathlib import Path
from statistics import fmean

WINDOW = 100


class Stopwatch:
    """It starts at the first mark, so start-up is left out."""

    def __init__(self):
        self.job = json.loads(sys.argv[1])
        self._marks = []

    def mark(self, steps, scores):
        """After an update, with the latest episodes' scores. Returns whether the race goes on."""
        latest = list(scores)[-WINDOW:]
        score = fmean(latest) if len(latest) == WINDOW else None
        self._marks.append((time.time(), int(steps), score))
        goal = self.job["goal"]
        has_won = None not in (goal, score) and score >= goal
        return not has_won and self._marks[-1][0] - self._marks[0][0] < self.job["seconds"]

    def hand_in(self):
        if self._marks:
            Path("marks.json").write_text(json.dumps(self._marks))
