"""`act`: today's action for each unit of a log, from a policy or from a model."""

import csv
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack, cast

import numpy as np

from windowq.core.allowed import Allowed
from windowq.core.arrays import Bools, Ints
from windowq.core.automaton import ROOT
from windowq.core.budget import Budget
from windowq.core.errors import WindowqError, located
from windowq.core.files import FileKind, PathLike, check_writable, replacing
from windowq.core.labels import Label, Labels, as_text
from windowq.core.model import Model
from windowq.core.objective import Objective, choose_discount
from windowq.core.results import Result, python_only, rounded_up
from windowq.core.steps import ANY, BEGIN, START, UNSEEN
from windowq.formats.exports.machine import expected
from windowq.formats.logs.histories import Histories
from windowq.formats.logs.options import LogOptions
from windowq.kernels.automata import advance_along
from windowq.memory.allowed_rows import kept_to
from windowq.policies.policy import Policy, as_policy, is_policy
from windowq.sources.logs import log_reader
from windowq.sources.options import ReadingOptions
from windowq.tasks.load import SourceLike, kind_of, load_model, resolve
from windowq.tasks.options import choose_threads
from windowq.tasks.task import task

ACTIONS_FILE = FileKind.marked("a list of actions", rb"\A.{0,3}episode.action.note")

ENDED = "ended"
AWAITED = "its last action has no observation yet, so this is the action for that row"
LEFT = "left the policy's path"
NEVER_SEEN = "never seen"
NO_ADVICE = "no advice, since the policy never saw its last observation"
IMPOSSIBLE = "impossible in the model, so what came before is forgotten"
SEEN_EARLY = "the model sees nothing at the start, so its first observation is taken as a clue"

_SECONDS = 5.0

Notes = dict[str, Bools]  # the units that each applies to


@dataclass(frozen=True, repr=False, kw_only=True)
class Acted(Result):
    """`table` holds the columns of the file, as lists that make a data frame."""

    units: int
    actions: dict[Label, int]  # the number of units for each
    notes: dict[str, int]
    gap: float | None  # the largest, with a model
    fitted: bool  # the bounds of a fitted model say nothing certain of the system
    out: str | None
    table: dict[str, list[Any]] = python_only()

    def summary(self) -> Iterator[tuple[str, str]]:
        yield "units", f"{self.units:,}"
        counts = (f"{action} {count:,}" for action, count in self.actions.items())
        yield "actions", Labels(dict.fromkeys(counts)).preview() or "none"
        if self.gap is not None:
            sure = "on the fitted model only" if self.fitted else "certified"
            yield "gap", f"no action loses more than {rounded_up(self.gap)} ({sure})"
        if self.notes:
            yield "notes", "\n".join(f"{count:,}: {note}" for note, count in self.notes.items())
        if self.out:
            yield "saved", self.out


@task
def act(
    adviser: Policy | SourceLike,
    histories: SourceLike,
    *,
    out: PathLike | None = None,
    seconds: float | None = None,
    discount: float | None = None,
    threads: int | None = None,
    limits: dict[str, float] | None = None,
    **reading: Unpack[ReadingOptions],
) -> Acted:
    """Return the action to take now for each unit of a log, which needs no rewards.

    The `adviser` is a policy or a model. A model plans for each unit's own belief, for at most
    `seconds` in all, and adds the columns `value` and `gap`.
    """
    if out is not None:
        if not str(out).lower().endswith(".csv"):
            raise WindowqError(f"--out must end in .csv, not {out}")
        check_writable(out, adviser, histories, kind=ACTIONS_FILE)
    chosen: Policy | Model
    if is_policy(adviser):
        if (seconds, discount) != (None, None):
            raise WindowqError("--seconds and --discount are for a model: a policy is already made")
        chosen = as_policy(adviser, limits)
        allowed = Allowed.of(reading.pop("allowed", None), chosen.observations, chosen.actions)
        chosen = kept_to(chosen, allowed)
    else:
        own: dict[str, Any] = {"env_arg": reading.pop("env_arg", None)}
        own["allowed"] = reading.pop("allowed", None)
        chosen = load_model(cast(SourceLike, adviser), limits=limits, **own)
        if chosen.horizon is not None or chosen.terminal is not None:
            raise WindowqError("the model has a horizon: solve it, and act by that policy")
        discount = choose_discount(discount, chosen.discount)
    log, _ = resolve(histories, {})
    if kind_of(log) != "log":
        raise WindowqError(f"the histories must be a log, not a {kind_of(log)}")
    for name in sorted(reading.keys() - LogOptions.__annotations__):
        raise WindowqError(f"--{name.replace('_', '-')} is not an option for histories")
    with log_reader(log, cast(LogOptions, reading), needs_rewards=False) as (_, reader):
        units = Histories.read(reader, chosen.codec if isinstance(chosen, Policy) else None)
        action, symbol = _translated(units, chosen)

    figures: dict[str, Any] = {}
    if isinstance(chosen, Policy):
        choice, notes = _by_policy(chosen, units, action, symbol)
    else:
        assert discount is not None
        effort = discount, _SECONDS if seconds is None else seconds, choose_threads(threads)
        choice, notes, figures = _by_model(chosen, units, action, symbol, *effort)
    notes = {
        note: marked & ~units.ended for note, marked in (notes | {AWAITED: units.awaited}).items()
    }
    notes[ENDED] = units.ended

    labels = np.fromiter(chosen.actions, object, len(chosen.actions))
    columns = {"action": labels[choice]} | figures
    silent = units.ended | notes.get(NO_ADVICE, False)
    live = {name: np.where(silent, np.array(None), each).tolist() for name, each in columns.items()}
    table = {"episode": units.names, "action": live["action"], "note": _texts(notes)} | live
    if out is not None:
        _write(table, out)
    return Acted(
        units=len(units.names),
        actions=dict(Counter(each for each in table["action"] if each is not None).most_common()),
        notes={note: int(marked.sum()) for note, marked in notes.items() if marked.any()},
        gap=float(figures["gap"][~units.ended].max(initial=0)) if figures else None,
        fitted=isinstance(chosen, Model) and chosen.fitted,
        out=None if out is None else str(out),
        table=table,
    )


def _translated(units: Histories, adviser: Policy | Model) -> tuple[Ints, Ints]:
    """Return the entries in the adviser's numbers. A model knows all labels, and refuses others."""
    strict, needed = isinstance(adviser, Model) or adviser.lists_observations, units.symbol >= 0
    needed[units.last[units.ended]] = False  # an end may be marked by any word

    def indices(
        kind: str, own: Labels, known: Labels, entries: Ints, rows: Ints, other: int
    ) -> Ints:
        found = [known.find(label) for label in own]
        # BEGIN and START are both -1, and so take the last place.
        new = np.array([*(other if each is None else each for each in found), -1], np.int32)[
            entries
        ]
        for entry in np.flatnonzero((new == other) & needed)[: int(strict)]:
            with located(f"data row {rows[entry]}"):
                known.require(own[entries[entry]], kind)
        return new

    return (
        indices("action", units.actions, adviser.actions, units.action, units.action_row, ANY),
        indices(
            "observation", units.observations, adviser.observations, units.symbol, units.row, UNSEEN
        ),
    )


def _by_policy(policy: Policy, units: Histories, action: Ints, symbol: Ints) -> tuple[Ints, Notes]:
    """Follow each history, with the actions that were really taken."""
    automaton, first, last = policy.memory.automaton, units.first, units.last
    node = advance_along(automaton, action, symbol)
    before, choice = np.where(action == BEGIN, ROOT, np.roll(node, 1)), policy.choice[automaton.row]
    own = (action == BEGIN) | (action == choice[before])
    if policy.memory.row_labels is None:  # a window forgets, so only its present row matters
        strange = np.zeros(len(node), bool)
    else:
        strange = own & ~expected(policy, before, action, symbol, node)
    strange[last] |= ~policy.learned[automaton.row[node[last]]]

    def anywhere(marked: Bools) -> Bools:
        count = np.append(0, marked.cumsum())
        return count[last + 1] > count[first]

    strange |= (action == ANY) | (symbol == UNSEEN)
    lost = (node[last] == ROOT) & ((symbol[last] == UNSEEN) | ~policy.learned[ROOT])
    notes = {LEFT: anywhere(~own), NEVER_SEEN: anywhere(strange) & ~lost, NO_ADVICE: lost}
    return choice[node[last]], notes


def _by_model(
    model: Model,
    units: Histories,
    action: Ints,
    symbol: Ints,
    discount: float,
    seconds: float,
    threads: int,
) -> tuple[Ints, Notes, dict[str, Any]]:
    from windowq.planning.reductions import discounted
    from windowq.planning.units import filtered, plan_for  # slow to import

    live = ~units.ended
    first, last = units.first, np.where(live, units.last, units.first)
    symbol[first[~live]] = START  # nothing is planned for a unit that has ended
    planned, _ = discounted(model, Objective(discount))
    beliefs, which, impossible = filtered(planned, action, symbol, first, last, threads)
    advice = plan_for(planned, beliefs, discount, Budget(seconds), threads)
    choice = advice.action[which]
    if model.allowed is not None:  # a search that is stopped at once may know no allowed action
        offered = model.allowed.after(symbol[last])
        choice = np.where(offered[np.arange(len(choice)), choice], choice, offered.argmax(axis=1))
    early = (symbol[first] != START) & (not model.observed_start)
    figures = {"value": model.sign * advice.low[which], "gap": (advice.high - advice.low)[which]}
    return choice, {IMPOSSIBLE: impossible, SEEN_EARLY: early}, figures


def _texts(notes: Notes) -> list[str]:
    """Join each unit's notes."""
    codes = sum(marked.astype(int) << bit for bit, marked in enumerate(notes.values()))
    texts = [
        "; ".join(note for bit, note in enumerate(notes) if code >> bit & 1)
        for code in range(1 << len(notes))
    ]
    return np.array(texts, object)[codes].tolist()


def _write(table: dict[str, list[Any]], out: PathLike) -> None:
    safe = {each: each if each is None else as_text(str(each)) for each in {*table["action"]}}
    texts = {
        "episode": map(as_text, map(str, table["episode"])),
        "action": map(safe.get, table["action"]),
    }
    with (
        replacing(out, ACTIONS_FILE) as draft,
        draft.open("w", newline="", encoding="utf-8-sig") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(table)
        writer.writerows(zip(*(table | texts).values(), strict=True))
