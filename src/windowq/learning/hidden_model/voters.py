"""Models that fit a log about as well as the best one, and that differ from it where it matters.

A log seldom pays for every state that its system has. What it leaves out is mostly wear: a stage
that looks and pays like good health, and from which the failures come. Chance splits rarely find
it, so some voters start from it, and keep as much of it as the steps allow.
"""

from dataclasses import replace

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.learning.hidden_model import moves
from windowq.learning.hidden_model.baum_welch import BaumWelch, Candidate
from windowq.learning.hidden_model.dirichlet import Parameters
from windowq.learning.hidden_model.episodes import FIRST_ACTION
from windowq.learning.hidden_model.fitted import Fit
from windowq.learning.hidden_model.layout import OBSERVATION, TRANSITION, totals
from windowq.learning.hidden_model.regimes import Switching, switching
from windowq.learning.hidden_model.settings import SETTINGS


def with_shared_moves(fit: Fit, passes: BaumWelch) -> Fit:
    """Let an inspection share the T of the commonest action, where that scores more.

    Chance differences between their rows would be most of the doubt about inspecting more often.
    Only a common action with an O of its own counts, or a rare repair would pass for useless.
    """
    best, taken = fit.candidate, fit.counts.visits.sum(axis=0)
    if best.layout.family.cloned:
        return fit
    ties, order = best.parameters.ties, FIRST_ACTION + np.argsort(-taken, kind="stable")
    like = np.arange(len(ties.group))
    common = order[: np.count_nonzero(taken >= SETTINGS.inspecting * taken.sum())]
    for action in common[ties.group[common] != ties.group[order[0]]]:
        shared = np.where(like == action, order[0], like)
        tied = Parameters(best.layout, ties._replace(moves_like=shared))
        found = passes.improve(tied, best.counts, SETTINGS.merge_iterations)
        if found.score > best.score:
            best, like = found, shared
    return fit if best is fit.candidate else _refitted(fit, best, passes)


def _refitted(fit: Fit, candidate: Candidate, passes: BaumWelch) -> Fit:
    return replace(Fit.of(fit.source, candidate, passes), others=fit.others)


def sized_up(fit: Fit, passes: BaumWelch, rng: np.random.Generator) -> Fit:
    """Add a state that explains much, even if it does not quite pay for its parameters."""
    best, whole = fit.candidate, passes.pieces
    if isinstance(best.parameters, Switching):
        return fit
    starts = [_worn(best, _commonest(best, 1), silent=True)]
    for state in _commonest(best, SETTINGS.most_sized_up)[:, np.newaxis]:
        split, counts = moves.split_at_random(best, state, rng)
        starts.append(moves.Start(Parameters(split.layout, best.parameters.ties), counts))

    def likelihood(candidate: Candidate) -> float:
        return passes.expect(candidate.layout, candidate.probabilities)[0]

    steps = np.searchsorted(passes.episodes.bounds[:-1], SETTINGS.sizing_steps)
    passes.pieces = range(int(steps))
    tried = [passes.improve(*start, SETTINGS.split_iterations, 1) for start in starts]
    larger = max(tried, key=likelihood)  # twins part slowly, so only this one is followed up
    larger = passes.improve(larger.parameters, larger.counts, 2 * SETTINGS.last_iterations, 1)
    before = passes.improve(best.parameters, best.counts, SETTINGS.settle_iterations, 1)
    explained, passes.pieces = likelihood(larger) - likelihood(before), whole
    if explained < SETTINGS.telling:
        return fit
    # The best model's score has converged, so this one's must too.
    larger = passes.improve(larger.parameters, larger.counts, 0, SETTINGS.last_iterations)
    if larger.score < best.score - explained:
        return fit
    return _refitted(fit, larger, passes)


def voters(fit: Fit, passes: BaumWelch, rng: np.random.Generator) -> list[Candidate]:
    """Return the best model, larger ones, and those of other families that score nearly as much."""
    best, parameters = fit.candidate, fit.candidate.parameters

    def worn(twins: int, silent: bool) -> Candidate:
        start = _worn(best, _commonest(best, twins), silent)
        return passes.improve(*start, SETTINGS.split_iterations, 1)

    found = [best, worn(1, silent=True)]
    if isinstance(parameters, Switching):
        found.append(switching(passes, best.layout.family, parameters.regimes + 1, rng, starts=1))
    else:
        found += [worn(fit.states, silent=True), worn(fit.states, silent=False)]
    for other in fit.others:
        other = passes.improve(other.parameters, other.counts, SETTINGS.merge_iterations)
        if other.score > best.score - SETTINGS.nearly:
            found.append(other)
    return found


def _commonest(candidate: Candidate, states: int) -> Ints:
    return np.argsort(-candidate.layout.visits(candidate.counts)[1:], kind="stable")[:states] + 1


def _worn(best: Candidate, states: Ints, silent: bool) -> moves.Start:
    """Give some states a worn twin. A `silent` twin pays just as its state does."""
    layout, cells, ties = best.layout, best.layout.cells, best.parameters.ties
    moving, shown = cells.table == TRANSITION, cells.table == OBSERVATION
    taken = totals(cells.action, best.counts * moving)[FIRST_ACTION:]
    stays, wear = cells.source == cells.state, SETTINGS.wear
    # Wear lasts under the commonest action, and any other one may mend it.
    lasts = np.where(cells.action == FIRST_ACTION + taken.argmax(), 1 - wear**2, 0.5)
    usual, sheets = np.clip(best.probabilities, wear / 2, 1 - wear / 2), []
    for before, after in np.ndindex(2, 2):
        worn_next = np.where(stays & before, lasts, wear)
        move = _chance(1 - usual, before) * _chance(worn_next, after)
        share = np.select([moving, shown], [move, _chance(1 - usual, after) / 2], 1 / 4)
        sheets.append(share * best.counts)
    split, counts = moves.split(best, states, np.array(sheets))
    own = np.arange(len(layout.classes)) if ties.paid_like is None else ties.paid_like
    ties = ties._replace(paid_like=np.r_[own, own[states]] if silent else ties.paid_like)
    return moves.Start(Parameters(split.layout, ties), counts + wear / 2 * split.layout.base)


def _chance(of_one: Floats, bit: int) -> Floats:
    return of_one if bit else 1 - of_one
