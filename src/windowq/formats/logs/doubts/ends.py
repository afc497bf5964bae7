"""Do episodes end where no flag says so? A column may mark the rows before restarts."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from windowq.core.arrays import Bools, Ints
from windowq.formats.logs import casts
from windowq.formats.logs.database import Column, name_key
from windowq.formats.logs.doubts.evidence import determines
from windowq.formats.logs.doubts.sample import TUNING, RowPairs, Sample
from windowq.formats.logs.roles import FLAGS, NO_COLUMN, Roles, typed

_END_NAME = re.compile(r"(is|episode|game)?(done|terminal|last|end|ended|finished|over)s?")
_START_NAME = re.compile(r"isfirst|first(step)?|episodestarts?|newepisode")
_TIMEOUT_NAME = re.compile(r"(is)?(timeouts?|timedout|timelimit(truncated)?|censored)")
_MEANINGS = {"terminated": "for good", "truncated": "while the system goes on"}


def evident_flags(sample: Sample, columns: Mapping[Column, Ints]) -> Roles:
    """Return the flags that their names and their content together leave in no doubt.

    `timeouts` truncates, `done` beside one kind of end marks the other, and `is_first` begins.
    """
    found: Roles = {}
    for name, role, beside in (
        (_TIMEOUT_NAME, "truncated", "action"),
        (_END_NAME, "terminated", "truncated"),
        (_END_NAME, "truncated", "terminated"),
    ):
        for column in (each for each in columns if name.fullmatch(name_key(each.name))):
            roles, marks = sample.roles | found, _marks(sample, column)
            vacant = role not in roles and sample.options.get(role) is None
            if vacant and beside in roles and marks is not None and [column] not in found.values():
                found[role] = [column]
                sample.ended |= marks
    for column in (each for each in columns if _START_NAME.fullmatch(name_key(each.name))):
        marks, links = _marks(sample, column), sample.links()
        if marks is not None and marks[0] and not marks.all():
            found["begins"] = [column]
            sample.ended[links.before[marks[links.after]]] = True
    return found


def end_doubts(sample: Sample, columns: Mapping[Column, Ints], roles: Roles) -> Iterator[str]:
    """Yield a doubt for the flag, or the values of a column, that mark the fewest ends."""
    missing = [role for role in FLAGS if role not in roles]
    if not missing or NO_COLUMN in map(sample.options.get, FLAGS):
        return
    links, doubts = sample.links(), []
    for column in (each for each, values in columns.items() if values.max() < TUNING.flag_values):
        flag, named = _marks(sample, column), _END_NAME.fullmatch(name_key(column.name))
        if flag is not None and (
            named or _ends(sample, links, flag, roles) or _fixed_ends(sample, links, flag)
        ):
            doubts.append((flag.sum() - 0.5 * ("terminal" in name_key(column.name)), column, ""))
        elif columns[column].any():
            texts = sample.array(f"coalesce(lower({column.text}), '')")
            values = [v for v in sorted({*texts}) if v and _ends(sample, links, texts == v, roles)]
            doubts += [(sample.size, column, "=" + ",".join(values))] * bool(values)
    if doubts:
        _, column, value = min(doubts, key=lambda doubt: doubt[0])
        ways = (f"{typed(r, column, value=value)}, if it ends {_MEANINGS[r]}" for r in missing)
        yield (
            f"the column '{column.name}' seems to mark where an episode ends; give "
            f"{', or '.join(ways)}. If it marks no end, give {typed('ignore', column)}"
        )


def _marks(sample: Sample, column: Column) -> Bools | None:
    """Return where a column is true, if it is a flag."""
    flag = sample.array(casts.flag(column))
    return None if (flag == casts.NOT_A_FLAG).any() else flag == 1


def _ends(sample: Sample, links: RowPairs, marks: Bools, roles: Roles) -> bool:
    """Say whether the marked rows are all last rows, or else are followed by restarts."""
    cut = marks[links.before]
    if not cut.any():
        several = (marks & ~sample.ended).sum() > 1 and len(cut) > sample.size / 4
        return bool(several and "terminated" not in roles)
    if cut.mean() > TUNING.mostly or sample.chained(links):
        return False
    neighbours = (
        (sample.action[links.after], cut),
        (sample.action[links.before], marks[links.after]),
    )
    if any(determines(*each) for each in neighbours):  # it only tells of a neighbour's action
        return False
    if "episode" in roles:  # a unit with several lives: each begins as its first does
        starts = np.delete(sample.seen, links.after)
        if not np.isin(sample.seen[links.after[cut]], starts).all():
            return False
    return sample.restarts(links, cut)


def _fixed_ends(sample: Sample, links: RowPairs, marks: Bools) -> bool:
    """Where certain steps always end an episode, the restart looks like part of the dynamics."""
    cuts = links.where(marks[links.before])
    if "episode" in sample.roles or len(cuts.after) < 2 or marks.all() or sample.chained(links):
        return False
    fixed = determines(sample.situation, marks)
    whole = marks[-1] or (sample.seen[cuts.after] == sample.seen[0]).all()
    return bool(fixed and whole and sample.dependence(cuts) <= TUNING.faint)
