"""How a policy runs on the best single model: where it goes, and what that says of each step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from windowq.core.arrays import Bools, Floats, Ints
from windowq.core.automaton import ROOT, advance
from windowq.core.limits import Limits
from windowq.core.model import Model
from windowq.core.steps import BEGIN, START
from windowq.evaluation.off_policy.ensemble import Ensemble
from windowq.evaluation.off_policy.logged import Logged
from windowq.evaluation.off_policy.residuals import Residuals, values_along
from windowq.evaluation.off_policy.support import Stretch, Support, overrun
from windowq.evaluation.pair_chain import PairChain
from windowq.kernels.automata import advance_along
from windowq.sources.behaviour import Behaviour

_SLIP = 1e-12  # the chance of each other action, so that the chain holds every logged history


@dataclass(frozen=True)
class Ground:
    """What every policy is measured on."""

    logged: Logged
    support: Support
    model: Model
    final: Bools  # its states in which an episode is over
    ensemble: Ensemble
    reward_range: tuple[float, float]  # which holds every logged reward
    discount: float
    limits: Limits


@dataclass(frozen=True, eq=False)
class Course:
    ground: Ground
    behaviour: Behaviour

    @cached_property
    def choice(self) -> Ints:
        return self.behaviour.probabilities.argmax(axis=1)

    @cached_property
    def values(self) -> Floats:
        """The value on each member of the ensemble."""
        return self.ground.ensemble.values(self.behaviour, self.ground.discount, self.ground.limits)

    @property
    def value(self) -> float:
        """The ensemble's median."""
        return self.ground.ensemble.quantiles(self.values, 0.5)[0]

    @cached_property
    def overrun(self) -> Floats:
        """The discounted steps beyond each of the support's stretches."""
        return self._beyond(self.ground.support.stretches)

    @cached_property
    def outliving(self) -> float:
        """The discounted steps beyond the support's lifetime."""
        lifetime = self.ground.support.lifetime
        return float(self._beyond([lifetime] if lifetime else []).sum())

    @cached_property
    def untried(self) -> dict[tuple[int, int], float]:
        """The discounted steps that take an action outside the support, by symbol and action."""
        support, automaton, found = self.ground.support, self.behaviour.automaton, {}
        first = int(self.choice[advance(automaton, ROOT, BEGIN, START)])
        if not (self.ground.model.observed_start or support.first[first]):
            found[START, first] = 1.0
        if support.allowed is None:
            return found
        split = support.allowed.split(automaton, self.choice)
        if split.automaton.nodes == automaton.nodes:
            return found
        choice = self.choice[split.original]
        marked = Behaviour(split.automaton, self.behaviour.probabilities[split.original])
        visits = Course(self.ground, marked).node_visits
        _, _, symbol, target = split.automaton.edges
        named = np.zeros(len(choice), int)
        named[target] = symbol  # any one of those that lead there
        for node in (automaton.nodes + np.flatnonzero(visits[automaton.nodes :] > 1e-6)).tolist():
            key = int(named[node]), int(choice[node])
            found[key] = found.get(key, 0.0) + float(visits[node])
        return found

    @cached_property
    def node_visits(self) -> Floats:
        """The discounted steps in each node."""
        return np.asarray(np.bincount(self._chain.node, self._visits, len(self.choice)), float)

    @cached_property
    def visits(self) -> Floats:
        """[state, action]: the discounted steps."""
        chain, states = self._chain, len(self.ground.model.states)
        pairs = sparse.csr_array(
            (self._visits, (chain.state, chain.node)), (states, len(self.choice))
        )
        return np.asarray(pairs @ self.behaviour.probabilities)

    @cached_property
    def errors(self) -> Floats:
        """[state, action]: the standard error of each advantage, under this policy's values."""
        ground, state, weight = self.ground, self._chain.state, self._visits + _SLIP
        mass, total = (
            np.bincount(state, each, len(ground.final)) for each in (weight, weight * self._values)
        )
        errors, values = np.zeros(ground.model.reward.shape), total / np.maximum(mass, _SLIP)
        errors[~ground.final] = ground.ensemble.advantage_errors(
            values[~ground.final], ground.discount
        )
        return errors

    @cached_property
    def residuals(self) -> Residuals:
        ground, logged = self.ground, self.ground.logged
        shape = len(self.choice), len(ground.model.states)
        values = self._values, (self._chain.node, self._chain.state)
        node = advance_along(self.behaviour.automaton, logged.sample.action, logged.sample.symbol)
        value = values_along(ground.model, logged, node, sparse.csr_array(values, shape))
        before, backed_up = logged.entry - 1, logged.reward + ground.discount * value[logged.entry]
        return Residuals(node[before], self.choice[node[before]], value[before], backed_up)

    @property
    def correction(self) -> Floats:
        return self.residuals.correction(self.ground.logged, self.node_visits)

    def _beyond(self, stretches: list[Stretch]) -> Floats:
        choice = self.choice[self._chain.node]
        return overrun(stretches, self._chain, choice, self._visits, self.ground.discount)

    @cached_property
    def _chain(self) -> PairChain:
        ground = self.ground
        slipping = self.behaviour.reweighted(self.behaviour.probabilities + _SLIP)
        return PairChain.of(ground.model, slipping, ground.limits, final=ground.final)

    @cached_property
    def _values(self) -> Floats:
        return self._chain.rough_values(self.ground.discount)

    @cached_property
    def _visits(self) -> Floats:
        return self._chain.rough_visits(self.ground.discount) * self._chain.live
