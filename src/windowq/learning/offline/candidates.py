"""Policies that may be better than a log's rule, each kept to what the log supports.

The graphs are planned on the best model and on the largest voter. On the best model the planner is
pessimistic: each action pays less by the standard error of its advantage, times a caution. If a
graph overruns one of the log's stretches, all later ones are planned with a fine on doing so.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from windowq.core.allowed import Allowed
from windowq.core.arrays import Bools
from windowq.core.automaton import ROOT, Automaton
from windowq.core.model import Model
from windowq.core.steps import BEGIN, START
from windowq.evaluation.off_policy.course import Course
from windowq.evaluation.off_policy.logged import tally
from windowq.evaluation.off_policy.support import Stretch
from windowq.kernels.automata import advance_along
from windowq.learning.fitted_graph import fitted_graph
from windowq.learning.offline.study import Study
from windowq.learning.offline.tuning import TUNING
from windowq.learning.u_tree.learner import learn_supported
from windowq.memory.allowed_rows import kept_to
from windowq.planning.reductions import without_beliefs
from windowq.policies.policy import Policy


def candidates(study: Study) -> Iterator[tuple[Policy, Course]]:
    """Yield the model-free tree and then the graphs, for as long as there is time."""
    job, allowed = study.job, _allowed(study)
    budget = job.budget.share(TUNING.tree_share)
    table = learn_supported(replace(job, budget=budget), study.schedule, None)
    tree = kept_to(table.policy(job.source, job.discount, {}), allowed)
    yield tree, study.course(tree)

    if len(job.source.observations) > TUNING.most_observations:
        return
    stretches: list[Stretch] = []
    for model, final in _models(study):
        while not job.budget.over:
            graph = _planned(study, _limited(study, model, final, stretches), allowed)
            course = study.course(graph)
            yield graph, course
            if (overrun := _overrun(study, course, stretches)) is None:
                break
            stretches.append(overrun)


def _allowed(study: Study) -> Allowed | None:
    """Return what the user allows, narrowed to what the log supports where that leaves anything."""
    source, shown = study.job.source, study.judge.ground.support.allowed
    if source.allowed is None or shown is None:
        return source.allowed or shown
    allowed = source.allowed.repeated(len(source.observations), 1)
    for symbol in shown.restricted.tolist():
        allowed.narrow(symbol, shown.after(symbol))
    return allowed


def _models(study: Study) -> Iterator[tuple[Model, Bools]]:
    """Yield the models to plan on, each with its states in which an episode is over."""
    ground, larger = study.judge.ground, max(study.fits, key=lambda each: each.states)
    best, errors = ground.model, study.judge.reference.errors
    # The planner's tolerance is a share of the value, so a constant in every reward would matter.
    usual = 0.0 if ground.final.any() else ground.logged.reward.mean()
    for caution in TUNING.cautions:
        yield best.with_reward(best.reward - best.sign * (usual + caution * errors)), ground.final
    model = larger.model(ground.discount)
    yield model.with_reward(model.reward - model.sign * usual), larger.final(model)


def _overrun(study: Study, course: Course, limited: list[Stretch]) -> Stretch | None:
    """Return the stretch to limit next. A limit on one action is evaded by slipping in another."""
    steps, stretches = study.judge.overrun(course), course.ground.support.stretches
    least = max(TUNING.notable_overrun * course.visits.sum(), steps.max(initial=0) / 2)
    room = TUNING.most_counts / math.prod(each.length + 1 for each in limited)
    notable = [
        stretch
        for stretch, beyond in zip(stretches, steps, strict=True)
        if beyond >= least
        and stretch.length < room
        and all(stretch is not each for each in limited)
    ]
    return max(notable, key=lambda each: each.actions.sum(), default=None)


def _limited(study: Study, model: Model, final: Bools, stretches: Sequence[Stretch]) -> Model:
    """Let the state count the steps of some stretches too, and fine each step beyond them."""
    fine = study.logged.reward.mean() - study.judge.ground.reward_range[0]
    for stretch in stretches:
        counts = np.arange(stretch.length + 1)
        after = np.outer(stretch.actions, np.minimum(counts + 1, stretch.length))
        same = sparse.eye_array(len(counts), format="csr")
        state = np.repeat(np.arange(len(final)), len(counts))
        beyond = np.outer(np.kron(~final, counts == stretch.length), stretch.actions)
        first, final = model.start_observation, final[state]
        model = Model(
            [sparse.kron(T, same[to]) for T, to in zip(model.transition, after, strict=True)],
            [channel[state] for channel in model.observation],
            model.reward[state] - model.sign * fine * beyond,
            model.discount,
            np.kron(model.start, counts == 0),
            actions=model.actions,
            observations=model.observations,
            sense=model.sense,
            start_observation=None if first is None else first[state],
        )
    return model


def _planned(study: Study, model: Model, allowed: Allowed | None) -> Policy:
    job, budget = study.job, study.job.budget.share(TUNING.planning_share)
    graph = fitted_graph(job, model.with_allowed(allowed), TUNING.planning_work, budget)
    graph = kept_to(_with_rare_starts(study, without_beliefs(graph)), allowed)

    # After an observation that the log never acts on, the graph has no more advice than the rule.
    own = graph.memory.automaton
    known = study.clone.known[own.edges[2] - START]
    edges: Any = tuple(part[known] for part in own.edges)
    memory = replace(graph.memory, automaton=Automaton.of(edges, *own[3:]))
    graph.choice[ROOT] = study.blank.choice[ROOT]
    return replace(graph, memory=memory, codec=job.source.codec, lists_observations=False)


def _with_rare_starts(study: Study, graph: Policy) -> Policy:
    """After a first observation that few episodes have, go where it usually leads later on."""
    logged, own = study.logged, graph.memory.automaton
    starts = np.bincount(logged.situation[logged.first], minlength=len(logged.taken))
    rare = (starts < TUNING.fewest_starts) & logged.sampled.any(axis=1)
    if not (graph.observed_start and rare.any()):
        return graph
    node = advance_along(own, logged.sample.action, logged.sample.symbol)[logged.entry - 1]
    usual = tally(logged.situation, node, (len(rare), own.nodes)).argmax(axis=1)
    _, action, symbol, _ = own.edges
    kept = (action != BEGIN) | ~rare[symbol - START]
    added = np.broadcast_arrays(ROOT, BEGIN, np.flatnonzero(rare) + START, usual[rare])
    edges: Any = tuple(np.append(old[kept], new) for old, new in zip(own.edges, added, strict=True))
    return replace(graph, memory=replace(graph.memory, automaton=Automaton.of(edges, *own[3:])))
