"""Everything about a run that every learner needs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field

from windowq.core.budget import Budget
from windowq.core.limits import DEFAULT_LIMITS, DEFAULT_MAX_ROWS, Limits
from windowq.learning.curve import Curve
from windowq.learning.shards import Outcome, Shard, run_shards
from windowq.policies.policy import Policy
from windowq.sources.source import ENDLESS, Source


@dataclass(frozen=True)
class Job:
    """A source with validated settings."""

    source: Source
    discount: float
    restart: float = 0.0
    horizon: int = ENDLESS  # where adaptive exploration cuts an episode that does not end
    steps: int = ENDLESS
    seed: int = 0
    max_rows: int = DEFAULT_MAX_ROWS
    keeps_actions: bool = True
    plans: bool = True  # whether a policy graph may stand in for a learned tree
    clocked: bool = False  # whether the policy is to count steps, which only a tree can
    start_from: Policy | None = None  # which adaptive learning continues
    threads: int = 1
    executor: Executor | None = None
    limits: Limits = DEFAULT_LIMITS
    budget: Budget = field(default_factory=Budget)
    curve: Curve = field(default_factory=Curve)

    def run(
        self, work: Callable[[Budget, Shard], Outcome], shards: Sequence[Shard]
    ) -> Iterator[Outcome]:
        """Run shards that take steps in the source, wherever that source can go."""
        threads = self.threads if self.source.compiled else 1
        executor = self.executor if self.source.portable else None
        return run_shards(work, shards, self.budget, threads, executor)
