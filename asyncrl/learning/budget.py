"""When a run ends, and how far along its schedules are."""

from dataclasses import dataclass

from asyncrl import timeouts
from asyncrl.config.settings import Settings
from asyncrl.learning.state import Status


@dataclass
class Budget:
    settings: Settings

    def progress(self, steps: int, seconds: float) -> float:
        """From 0 to 1, by whichever limit is further along.

        So a run that resumes with a larger budget has the schedules of one long run.
        """
        limits = ((steps, self.settings.steps), (seconds, self.settings.max_time))
        return min(max(now / limit for now, limit in limits if limit is not None), 1.0)

    def limit_reached(
        self, steps: int, episodes: int, seconds: float, score: float | None = None
    ) -> str | None:
        """The name of the setting whose limit is met, if one is."""
        for name, value in (
            ("steps", steps),
            ("max_time", seconds),
            ("max_episodes", episodes),
            ("stop_at_return", score),
        ):
            limit = getattr(self.settings, name)
            if limit is not None and value is not None and value >= limit:
                return name
        return None

    def pauses_workers(self, status: Status) -> bool:
        """Whether the run is ending, or has no master to save what the workers would learn."""
        is_alone = status.master_age > max(self.settings.save_every, timeouts.REMOTE_HEARTBEAT)
        return (
            status.stop
            or (is_alone and not self.settings.repeatable)  # A pause would move the normalizers.
            or self.limit_reached(status.steps, status.episodes, status.seconds) is not None
        )

    def seconds_left(self, steps: int, seconds: float, steps_per_second: float) -> float | None:
        estimates = []
        if self.settings.max_time is not None:
            estimates.append(self.settings.max_time - seconds)
        if self.settings.steps is not None and steps_per_second > 0:
            estimates.append((self.settings.steps - steps) / steps_per_second)
        return max(0.0, min(estimates)) if estimates else None
