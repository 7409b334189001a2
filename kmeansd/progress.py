"""Progress estimation from the expected durations of a job's steps."""

from typing import NamedTuple


class DurationEstimate(NamedTuple):
    """The expected durations of a job's steps."""

    task_count: int
    task_seconds: float
    combine_seconds: float

    @property
    def first_step_seconds(self) -> float:
        """The duration of one task, plus that of `combine` if the job has only one task."""
        return self.task_seconds + (self.combine_seconds if self.task_count == 1 else 0)

    def estimate_progress(self, completed_count: int, running_seconds: float = 0.0) -> float:
        """Return a fraction below 1, after `completed_count` tasks and `running_seconds` more.

        A fit's remaining iteration count is unknown, so the running step is credited by elapsed
        time: two thirds at its expected duration, and approaching 1 after that.
        """
        total = self.task_count * self.task_seconds + self.combine_seconds
        step = (
            self.first_step_seconds if completed_count < self.task_count else self.combine_seconds
        )
        credit = step * running_seconds / (running_seconds + step / 2) if step else 0.0
        elapsed = completed_count * self.task_seconds + credit
        return round(0.999 * elapsed / total, 5) if total else 0.0
