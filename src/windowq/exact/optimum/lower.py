"""The lower bound: point-based policy iteration.

Each round backs up the beliefs of a few simulated episodes, last first. It then links the plans
into a finite-state controller and evaluates that, which does the work of many more backups
wherever the plans form loops.
"""

import numpy as np
from scipy import sparse

from windowq.core.arrays import Csr, Floats, Ints, Sparse
from windowq.exact.optimum.backups import Bench, Controller, back_up, evaluate, roam, score
from windowq.exact.optimum.beliefs import Trail
from windowq.exact.optimum.plans import Blocks, Plans, copy_plans
from windowq.exact.optimum.problem import Problem
from windowq.exact.optimum.problem import P

MOST_ENTRIES = 16_000_000  # in all plans; a round holds a few copies


class LowerBound:
    """Plans, each with a witness: a belief at which it is the best."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        model = problem.model
        self.blocks = Blocks.of(model)
        self.benches = [
            Bench.of(model, *tools)
            for tools in zip(problem.branches, problem.counters, strict=True)
        ]
        self.sizes = np.diff(self.blocks.members.first).astype(np.int64)
        self.fan = self._fan()
        self.floor = float(model.gain.min()) / (1 - problem.discount)
        self.plans = self._blind_plans()
        members = self.blocks.members
        self.witnesses = as_matrix(members, len(self.sizes), len(model.states))
        self.uniform = self.witnesses
        self.value = self._start_value()

    def improve(self, ceiling: Floats, gap: float, offered: Sparse) -> None:
        """Do one round. `ceiling` bounds Q at each state, and `offered` are beliefs to include."""
        wanted = P["lmin"] + int(P["lgrow"] * (len(self.plans.action)))
        beliefs = sparse.vstack(
            [offered[-wanted // P["offer"] :], self._explore(ceiling, gap, wanted)], "csr"
        )
        self._extend(ceiling, beliefs)
        self._prune()
        self._iterate(ceiling, gap)
        self.value = max(self.value, self._start_value())

    def _blind_plans(self) -> Plans:
        """Repeat the one action that is best to repeat from the start."""
        problem, model = self.problem, self.problem.model
        discount = problem.discount
        values = np.tile(model.gain.min(axis=0)[:, None] / (1 - discount), len(model.states))
        values = np.zeros_like(values)
        for step in range(BLIND_STEPS):
            later = model.gain.T + discount * np.array(
                [moves @ value for moves, value in zip(model.transition, values, strict=True)]
            )
            rise, values = (later - values).min(axis=1), later
            if problem.budget.spent or step * model.gain.size > MOST_ENTRIES:
                break
        values += rise[:, None] * discount / (1 - discount)
        action = int(np.argmax(values @ model.start))
        plans = Plans.constant(self.blocks, np.ones_like(self.sizes), 0.0)
        plans.values[:] = np.maximum(values[action, self.blocks.members.column], self.floor)
        plans.action[:] = action
        return plans

    def _fan(self) -> Ints:
        """Bound the number of observations that can follow a belief of each block."""
        model = self.problem.model
        widths = [
            np.diff(moves.indptr).astype(np.int64) * np.diff(channel.indptr).max()
            for moves, channel in zip(model.transition, model.observation, strict=True)
        ]
        fan = np.bincount(self.blocks.block, np.max(widths, axis=0))
        return np.minimum(fan, len(model.observations)).astype(np.int64)

    def _explore(self, ceiling: Floats, gap: float, wanted: int) -> Sparse:
        problem = self.problem
        depth = problem.depth(P["ldepth"])
        trail = Trail.of(wanted + depth, problem.trail_entries)
        bench, scores = self.benches[0], np.empty(len(self.plans.action))
        while (length := trail.length[0]) < wanted and not problem.budget.spent:
            roam(
                problem.model.dynamics,
                ceiling,
                self.plans,
                Csr.of(problem.starts),
                problem.draw_start(),
                problem.rng.choice(P["daring"]),
                problem.rng.random() < P["clair"],
                depth,
                P["ltol"] * gap,
                problem.negligible(gap),
                trail,
                bench,
                scores,
            )
            if trail.length[0] == length:
                break
        return trail.matrix(len(problem.model.states))

    def _extend(self, ceiling: Floats, beliefs: Sparse) -> None:
        """Back up the beliefs, last first, into new plans."""
        beliefs = beliefs[::-1]
        block = self._block_of(beliefs)
        fits = np.cumsum(self.sizes[block][::-1])[::-1] <= MOST_ENTRIES // 2
        beliefs, block = beliefs[fits], block[fits]
        counts = np.diff(self.plans.first)
        plans = Plans.constant(
            self.blocks, counts + np.bincount(block, minlength=len(counts)), self.floor
        )
        copy_plans(self.plans, np.arange(counts.sum()), self.plans.first, plans, 0 * counts)
        order = np.argsort(np.append(self._block_of(self.witnesses), block), kind="stable")
        self.plans = plans
        self.witnesses = sparse.vstack([self.witnesses, beliefs], "csr")[order]
        self._back_up(ceiling, beliefs, np.argsort(order)[counts.sum() :])

    def _back_up(self, ceiling: Floats, beliefs: Sparse, slot: Ints) -> Controller:
        problem, rows = self.problem, Csr.of(beliefs)
        controller = Controller.of(self.fan[self._block_of(beliefs)])
        scores = np.empty((len(self.benches), len(self.plans.action)))
        shared = problem.model.dynamics, problem.discount, ceiling, self.plans, rows, controller

        def backups(thread: int, first: int, last: int) -> None:
            back_up(*shared, slot, self.benches[thread], scores[thread], first, last)

        problem.budget.run(backups, len(slot))
        return controller

    def _iterate(self, ceiling: Floats, gap: float) -> None:
        """Link the plans into a controller, evaluate it, and keep the plans that gain."""
        problem, old = self.problem, self.plans
        discount, count = problem.discount, len(old.action)
        controller = self._back_up(ceiling, self.witnesses, np.full(count, -1))
        block = self._block_of(self.witnesses)
        plans, later = (
            old._replace(values=old.values.copy(), action=controller.action) for _ in range(2)
        )

        def evaluation(thread: int, first: int, last: int) -> None:
            arguments = problem.model.dynamics, discount, plans, controller, block, later
            evaluate(*arguments, self.benches[thread], first, last)

        for _ in range(P["evals"]):
            if not problem.budget.run(evaluation, count):
                return
            rise = later.values - plans.values
            plans, later = later, plans
            if np.ptp(rise) <= P["etol"] * gap * (1 - discount):
                break
        # If every value rose by d or more, the controller's lie βd / (1 - β) further up.
        plans.values[:] += max(rise.min(), 0.0) * discount / (1 - discount)
        counts = np.diff(old.first)
        self.plans = Plans.constant(self.blocks, 2 * counts, self.floor)
        for part, shift in (plans, 0 * counts), (old, counts):
            copy_plans(part, np.arange(count), old.first, self.plans, shift)
        self._prune(self.witnesses)

    def _prune(self, witnesses=None) -> None:
        """Keep the plans that are best at a witness, at the start, or on a whole block."""
        beliefs = sparse.vstack([self.problem.starts, self.uniform, self.witnesses], "csr")
        best, finished = self._best(beliefs)[0], not self.problem.budget.spent
        if not finished:
            return
        _, rows = np.unique(best, return_index=True)
        default = np.isin(best[rows], best[self.problem.starts.shape[0] :][: len(self.sizes)])
        block = self._block_of(beliefs)[rows]
        order = np.lexsort((~default, block))
        rows, block = rows[order], block[order]
        counts = np.bincount(block)
        plans = Plans.constant(self.blocks, counts, self.floor)
        copy_plans(self.plans, best[rows], plans.first, plans, 0 * counts)
        self.plans, self.witnesses = plans, beliefs[rows]

    def _best(self, beliefs: Sparse, urgent: bool = False) -> tuple[Ints, Floats]:
        count, rows = beliefs.shape[0], Csr.of(beliefs)
        best, value = np.zeros(count, np.int64), np.zeros(count)
        scores = np.empty((len(self.benches), len(self.plans.action)))

        def scoring(thread: int, first: int, last: int) -> None:
            score(self.plans, rows, best, value, scores[thread], first, last)

        scoring(0, 0, count) if urgent else self.problem.budget.run(scoring, count)
        return best, value

    def _start_value(self) -> float:
        return float(self.problem.chance @ self._best(self.problem.starts, True)[1])

    def _block_of(self, beliefs: Sparse) -> Ints:
        return self.blocks.block[beliefs.indices[beliefs.indptr[:-1]]]


from windowq.exact.optimum.beliefs import as_matrix

BLIND_STEPS = 100
