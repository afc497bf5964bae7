"""Is the log out of order? A column that may be a clock suggests so if it ever goes back."""

import re
from collections.abc import Collection, Iterator

import numpy as np

from windowq.core.arrays import Floats, Ints
from windowq.formats.logs.clocks import Clock
from windowq.formats.logs.database import Column, name_key
from windowq.formats.logs.doubts.candidates import CALENDAR, Times, Unit
from windowq.formats.logs.doubts.evidence import coarse, codes
from windowq.formats.logs.doubts.sample import TUNING, RowPairs, Sample
from windowq.formats.logs.roles import typed

_PERIOD_NAME = re.compile(r".*(time|day|week|month|year|hour|period|tick|epoch)s?")


class Order:
    """What is known of a sample's order, from `--order-by` or from a clock that never goes back."""

    def __init__(self, sample: Sample, clocks: list[Times], units: list[Unit]) -> None:
        self._sample, self._clocks, self._units = sample, clocks, units
        self._links, self._keys = sample.links(), sample.roles.get("order_by", [])
        self.confirmed_by: Clock | None = None
        for times in clocks:
            falls, rises = times.moves(self._links)
            if times.certain and rises and not falls and not self._keys:
                self.confirmed_by, self._keys = times.clock, [times.column]
                sample.rank = codes(times.values)

    def doubts(self, columns: Collection[Column]) -> Iterator[str]:
        """Yield a doubt for each of these columns that may be a clock, and goes back."""
        sample, every = self._sample, self._links
        undecided, chosen = every.where(every.change(sample.rank) == 0), "order_by" in sample.roles
        for times in self._clocks:
            # Dates that only fall outweigh a column that rises, which may count the file's rows.
            outweighs = times.clock.kind == "date" and times.steady(every) and not chosen
            links = every if outweighs else undecided
            back = links.change(times.values) < 0
            suspect = times.column in columns and back.any()
            if suspect and (advice := self._advice(times, links)):
                place = sample.head.place(sample.row[links.after[back.argmax()]], times.column)
                keep = typed("ignore", times.column) if chosen else "--order-by none"
                yield (
                    f"{place} is earlier than the row before; give {advice}. If the column says "
                    f"nothing of the order of the rows, give {keep}"
                )

    def ties(self) -> Iterator[str]:
        """Yield a doubt if tied rows run backward, as in a newest-first log sorted by day."""
        sample, links = self._sample, self._links
        tied = links.change(sample.rank) == 0
        turned = (links.where(~tied).change(sample.row) < 0).sum() > TUNING.mostly * (~tied).sum()
        chosen = "order_by" in sample.roles and not sample.options.get("newest_first")
        if chosen and turned and self._lead(links.where(tied).reversed()) > TUNING.faint:
            yield "the rows that tie under --order-by run backward; add --newest-first"

    def _advice(self, times: Times, links: RowPairs) -> str | None:
        """Return the option under which a column no longer goes back, if it may be a clock."""
        sample, change = self._sample, links.change(times.values)
        falls, rises = times.moves(links)
        for unit in self._units if rises and times.certain else ():
            own = sample.links(unit.codes)
            if 2 * len(own.after) > len(change) and times.steady(own):
                return f"{unit.option(sample)}, if that tells systems apart"
        moves = sample.links(past_flags=True).change(times.values)
        counts_down = _even(moves[moves < 0]) and 2 * (moves < 0).sum() > len(moves)
        if falls > TUNING.mostly * (falls + rises) or counts_down:
            return self._reversal(times) if self._runs_backward(times, links) else None
        rising = rises > TUNING.mostly * (falls + rises)
        counts_up = _even(change[change > 0]) and 2 * rises >= len(change)
        repeats = codes(sample.episode, times.values).max() < TUNING.mostly * sample.size
        if (rising or counts_up) and repeats:
            certain = times.certain and times.clock.kind != "time of day"  # which passes midnight
            restarts = certain or sample.restarts(links, change < 0)
            return (
                f"{typed('step', times.column)}, if an episode begins there" if restarts else None
            )
        keys, order = self._refined(times)
        certain = times.certain and not (rising and times.clock.kind == "time of day")
        return _sort_option(keys) if self._sorts_better(times, order, certain) else None

    def _sorts_better(self, times: Times, order: Ints, certain: bool) -> bool:
        """A date is passed over only if it sorts clearly worse. A number must sort better."""
        sample = self._sample
        now = max(sample.dependence(self._links), 0)
        if certain:
            return now < 2 * max(sample.dependence(sample.links(clock=order)), 0) + TUNING.clear
        # Sorting by a sensor also puts like observations together, but its gaps are uneven.
        sensor = sample.reflects(coarse(times.values))
        for unit in [None, *(each.codes for each in self._units if now < TUNING.clear)]:
            links = sample.links(unit, order)
            gaps = links.change(order if times.calendar else times.values)
            ticks = np.count_nonzero(gaps) > TUNING.mostly * len(gaps) and (
                _even(gaps) or not sensor
            )
            if ticks and sample.dependence(links, unit) > 1.1 * now + TUNING.clear:
                return True
        return False

    def _runs_backward(self, times: Times, links: RowPairs) -> bool:
        """Tell a reversed clock from a countdown, by the direction of the actions' effects."""
        change, (falls, rises) = links.change(times.values), times.moves(links)
        changes = (links.change(unit.codes) != 0 for unit in self._units)
        if any(((change > 0) == each).all() for each in changes):  # it begins again for each unit
            rises = 0
        period = _PERIOD_NAME.fullmatch(name_key(times.column.name)) and not self._keys
        if times.certain or (period and not rises):
            return True
        counter = _even(change[change < 0]) and not (times.values % 1 > 0).any()
        if rises or falls < (3 if counter else 10):  # so few may fall by chance
            return counter and self._lead(links.reversed()) > TUNING.clear
        # A rule that remembers makes actions depend on the past too, so a counter needs more.
        remembers = counter and self._sample.effect(links.reversed()) > TUNING.clear
        return remembers or self._lead(links) < TUNING.clear

    def _reversal(self, times: Times) -> str:
        """Advise sorting if it leaves no ties to chance. A cycle, such as hours, cannot sort."""
        sample, (keys, order) = self._sample, self._refined(times)
        cycles = (sample.links(past_flags=True).change(codes(sample.rank, times.values)) > 0).any()
        ordered = sample.links(clock=order, past_flags=True)
        ties = ordered.where(ordered.change(codes(sample.rank, order)) == 0)
        sorts = self._keys or not cycles or times.clock.kind == "date"
        if sorts and (not len(ties.after) or self._lead(ties) > TUNING.clear):
            return _sort_option(keys)
        if sample.options.get("newest_first"):
            return _sort_option(keys) + ", in place of --newest-first"
        return "--newest-first, to reverse the rows"

    def _refined(self, times: Times) -> tuple[list[Column], Ints]:
        """Return the columns to sort by, with any finer clock that breaks ties, and their order."""
        keys, order = [*self._keys, times.column], codes(times.values)
        episode, parts = self._sample.episode, [each for each in self._clocks if each.calendar]
        if times.calendar and not self._keys:
            parts.sort(key=lambda each: CALENDAR.index(name_key(each.column.name)))
            keys, order = [each.column for each in parts], codes(*(each.values for each in parts))
        for other in self._clocks:
            if other.column not in keys and (other.named or other.clock.kind == "time of day"):
                finer = codes(order, other.values)
                if codes(episode, finer).max() > codes(episode, order).max():
                    keys, order = [*keys, other.column], finer
        return keys, order

    def _lead(self, links: RowPairs) -> float:
        """Return how much more evident actions' effects are along the links than against them."""
        return self._sample.effect(links) - max(self._sample.effect(links.reversed()), 0)


def _sort_option(keys: list[Column]) -> str:
    return f"{typed('order-by', *keys)}, to sort the rows"


def _even(gaps: Floats) -> bool:
    """Say whether most gaps are the same."""
    return len(gaps) > 0 and np.isclose(gaps, np.median(gaps)).mean() > TUNING.mostly
