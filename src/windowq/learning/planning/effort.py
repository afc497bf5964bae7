"""The planner's budget: time, or a count of work that does not depend on the machine."""

from dataclasses import dataclass

from windowq.core.limits import Limits
from windowq.learning.watch import Watch

_CALL = 30_000  # the work that a kernel could do in the time that Python takes to call it


class SpentError(Exception):
    """The run must stop now, and keep the best policy so far."""


@dataclass
class Effort:
    """Work is counted in multiply-adds, roughly."""

    watch: Watch
    limits: Limits
    most_work: float
    work: float = 0.0
    reserve: float = 0.0  # seconds to leave for the ending
    stoppable: bool = False

    @property
    def over(self) -> bool:
        watch = self.watch
        late = watch.seconds is not None and watch.elapsed + self.reserve > watch.seconds
        return late or watch.over or self.work > self.most_work

    def spend(self, work: float) -> None:
        """Count a piece of work, and raise `SpentError` if the run is over and may stop."""
        self.work += work + _CALL
        if self.stoppable and self.over:
            raise SpentError
