"""The hidden models of a log: the best one, refined, and those that vote beside it."""

import numpy as np

from windowq.core.budget import Budget, BudgetSpentError
from windowq.core.steps import BEGIN, Block
from windowq.learning.hidden_model.baum_welch import BaumWelch
from windowq.learning.hidden_model.fitted import Fit
from windowq.learning.hidden_model.fitting import fit_blocks
from windowq.learning.hidden_model.voters import sized_up, voters, with_shared_moves
from windowq.learning.job import Job
from windowq.learning.offline.tuning import TUNING


def fitted_models(
    job: Job, sample: Block, sizing: np.random.Generator, voting: np.random.Generator
) -> list[Fit]:
    """Return the best model first. Models that were rushed would be confident and wrong.

    Raises:
        BudgetSpentError: If the run is stopped before they are complete.
    """
    whole = job.budget.share(TUNING.fitting_share)
    timed = whole.seconds is not None  # then the user has said how long it may take

    def budget(share: float, work: float) -> Budget:
        part = whole.share(share)
        part.total_work = None if timed else work * max(sample.steps / 1e5, 1)
        return part

    search = budget(0.6, TUNING.fitting_work)
    steps = [_with_more_starts(sample) if job.source.observed_start else sample]
    best = fit_blocks(steps, job.source, search, thorough=timed, seed=job.seed, threads=job.threads)
    if timed and not best.settled and search.work < TUNING.fitting_work / 2:
        raise BudgetSpentError
    episodes = best.candidate.layout.family.episodes

    def passes(share: float) -> BaumWelch:
        made = BaumWelch(episodes, budget(share, TUNING.voting_work), job.threads)
        made.pieces = range(episodes.pieces)
        return made

    best = with_shared_moves(best, passes(0.1))
    best, last = sized_up(best, passes(0.3), sizing), passes(1)
    others = voters(best, last, voting)[1:]
    whole.check()
    return [best, *(Fit.of(job.source, each, last) for each in others)]


def _with_more_starts(sample: Block) -> Block:
    """Cut a few long episodes into many, or a policy would be judged by the luck of one start."""
    if len(sample.action) - sample.steps >= TUNING.fewest_starts:
        return sample
    length = max(sample.steps // TUNING.pieces, TUNING.shortest_piece)
    cuts = np.flatnonzero(sample.action != BEGIN)[length::length]
    return Block.of(
        np.insert(sample.action, cuts, BEGIN),
        np.insert(sample.symbol, cuts, sample.symbol[cuts - 1]),
        np.insert(sample.reward, cuts, 0.0),
    )
