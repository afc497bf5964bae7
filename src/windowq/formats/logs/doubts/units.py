"""Does the log hold several histories? A column may name the unit that each row is from."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from windowq.formats.logs.doubts.candidates import Times, Unit
from windowq.formats.logs.doubts.evidence import codes, determines
from windowq.formats.logs.doubts.sample import TUNING, RowPairs, Sample
from windowq.formats.logs.roles import typed


def unit_doubts(sample: Sample, units: list[Unit], clocks: list[Times]) -> Iterator[str]:
    """Yield a doubt for the column, or the pair, that best tells systems apart, if any does."""
    links = sample.links()
    doubted = [unit for unit in units if _separates(sample, links, unit, clocks)]
    if (
        not doubted
        and 1 < len(units) <= TUNING.pairs_of
        and sample.dependence(links) < TUNING.clear
    ):
        pairs = (
            Unit(a.columns + b.columns, codes(a.codes, b.codes)) for a, b in combinations(units, 2)
        )
        doubted = [unit for unit in pairs if _separates(sample, links, unit, clocks)]
    if doubted:
        unit = max(
            doubted, key=lambda each: sample.dependence(sample.links(each.codes), each.codes)
        )
        yield (
            f"the rows seem to come from several systems or runs, which the column "
            f"'{unit.columns[0].name}' tells apart; give {unit.option(sample)}. If they are one "
            f"history, give {typed('ignore', *unit.columns)}"
        )


def _separates(sample: Sample, links: RowPairs, unit: Unit, clocks: list[Times]) -> bool:
    """Units are interleaved if a row depends on its unit's last row, and not on the file's."""
    cut = links.change(unit.codes) != 0
    if not cut.any():
        return False
    own, previous = sample.links(unit.codes), sample.zeros - 1
    previous[links.after] = links.before
    jumps = own.where((previous[own.after] != own.before) & (previous[own.after] >= 0))
    across = sample.dependence(RowPairs(previous[jumps.after], jumps.after), unit.codes)
    # Little more is needed of a column whose values take turns.
    in_turn = cut.all() and determines(unit.codes[links.before], unit.codes[links.after])
    enough = TUNING.faint if in_turn and len(unit.columns) == 1 else TUNING.clear
    if sample.dependence(jumps, unit.codes) > 2 * max(across, 0) + enough:
        return True
    stacked = len(jumps.after) == 0
    across = sample.dependence(links.where(cut)) if stacked else across
    if len(unit.columns) > 1 or across > TUNING.faint:
        return False
    if "episode" in sample.roles:  # its names may be used again, far away, by another run
        apart = np.abs(links.change(sample.row)) > 1
        return (unit.named or not sample.rank.any()) and bool((apart == cut).all())
    counters = (each.values for each in clocks if not each.calendar and not sample.rank.any())
    recounted = any(((links.change(values) < 0) == cut).all() for values in counters)
    orders = (codes(each.values) for each in clocks if each.steady(links))
    side_by_side = 2 * len(own.after) > len(cut) and any(
        (links.change(order) == 0).mean() >= 0.4 and own.change(order).all()
        for order in [sample.rank, *(each for each in orders if each.max() > unit.codes.max())]
    )
    return unit.named or side_by_side or (stacked and (recounted or sample.restarts(links, cut)))
