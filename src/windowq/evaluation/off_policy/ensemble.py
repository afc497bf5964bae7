"""Many models that all fit a log, and what a policy earns on each."""

from dataclasses import dataclass

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.core.errors import LimitError
from windowq.core.limits import Limits
from windowq.core.model import Model
from windowq.core.objective import Objective
from windowq.evaluation.off_policy.tuning import TUNING
from windowq.evaluation.pair_chain import PairChain
from windowq.evaluation.sampled import ROUGHLY, discount_horizon, play
from windowq.sources.behaviour import Behaviour
from windowq.sources.model_source import ModelSource
from windowq.sources.source import Purpose


@dataclass(frozen=True)
class Ensemble:
    """The models are the separate parts of one, whose start picks any of them."""

    whole: Model
    member: Ints  # of each state
    weight: Floats  # of each member
    alike: Ints  # [draw, state of the best model]: that state in the members of the same size
    visits: Floats  # [state of the best model, action], in the log

    def values(self, behaviour: Behaviour, discount: float, limits: Limits) -> Floats:
        """Return the value on each member. A large behaviour is sampled, and so varies more."""
        try:
            chain = PairChain.of(self.whole, behaviour, limits)
        except LimitError:
            return np.array(
                [self._sampled(behaviour, discount, i) for i in range(len(self.weight))]
            )
        member = self.member[chain.state]
        earned = np.bincount(member, chain.start * chain.rough_values(discount))
        return earned / np.bincount(member, chain.start)

    def quantiles(self, values: Floats, *levels: float) -> list[float]:
        """Return weighted quantiles of something that each member has."""
        order = np.argsort(values)
        weight = self.weight[order] / self.weight.sum()
        return list(map(float, np.interp(levels, weight.cumsum() - weight / 2, values[order])))

    def advantage_errors(self, values: Floats, discount: float) -> Floats:
        """Return the standard error of r + β V(s') by [state, action], beside the state's usual.

        `values` are by state of the best model, and an ended episode is worth 0.
        """
        ahead = np.zeros(len(self.member))
        ahead[self.alike] = discount * values
        onward = np.transpose([moves @ ahead for moves in self.whole.transition])
        q = (self.whole.reward + onward)[self.alike]
        share = self.visits / self.visits.sum(axis=1, keepdims=True).clip(1e-9)
        return np.asarray((q - (share * q).sum(axis=2, keepdims=True)).std(axis=0))

    def _sampled(self, behaviour: Behaviour, discount: float, member: int) -> float:
        whole, own = self.whole, slice(*np.searchsorted(self.member, [member, member + 1]))
        model = Model(
            [moves[own, own] for moves in whole.transition],
            [channel[own] for channel in whole.observation],
            whole.reward[own],
            start=whole.start[own] / whole.start[own].sum(),
            start_observation=None
            if whole.start_observation is None
            else whole.start_observation[own],
        )
        objective = Objective(discount, discount_horizon(discount, ROUGHLY))
        seed = Purpose.EVALUATION.seed(member)
        return float(
            play(ModelSource(model), behaviour, objective, seed, TUNING.episodes).values.mean()
        )
