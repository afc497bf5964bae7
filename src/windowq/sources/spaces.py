"""Gymnasium's spaces as structures, with the values or the bounds of each entry."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from gymnasium import spaces

from windowq.core.errors import WindowqError
from windowq.core.labels import Labels
from windowq.core.limits import MAX_ACTIONS, check_alphabets
from windowq.encoding.binning import UNBOUNDED, counts, for_each
from windowq.encoding.codec import label_of
from windowq.encoding.structure import Leaf, Structure

_MOST_COUNTED = 128  # a box of integers with more values to an entry counts as continuous
_DEFAULT_ACTION_BINS, _DEFAULT_ACTIONS = 5, 25  # and 3 bins, where 5 would give more actions


@dataclass
class FlatSpace:
    """A space, flattened. `structure` is None for `Discrete`, whose values are their own labels."""

    binned: bool  # whether every box of integers counts as continuous
    structure: Structure | None = None
    values: list[range] = field(default_factory=list)  # of the discrete entries
    bounds: list[tuple[Any, Any]] = field(default_factory=list)  # of the continuous ones
    continuous: list[bool] = field(default_factory=list)  # for every entry

    @classmethod
    def of(cls, space: spaces.Space[Any], binned: bool = False) -> "FlatSpace":
        entries = cls(binned)
        structure = entries._add(space)
        entries.structure = None if isinstance(space, spaces.Discrete) else structure
        return entries

    def _add(self, space: Any) -> Structure:
        if isinstance(space, spaces.Dict):
            return {key: self._add(part) for key, part in space.items()}
        if isinstance(space, spaces.Tuple):
            return tuple(self._add(part) for part in space)
        low, high = _ends(space)
        shape = tuple(map(int, space.shape))
        dtype = None if isinstance(space, spaces.Discrete) else space.dtype.name
        continuous = space.dtype.kind == "f"
        if not continuous:
            pairs = zip(low.tolist(), high.tolist(), strict=True)
            values = [range(least, most + 1) for least, most in pairs]
            wide = any(each.stop - each.start > _MOST_COUNTED for each in values)
            continuous = isinstance(space, spaces.Box) and (self.binned or wide)
        if continuous:
            self.bounds += zip(low, high, strict=True)
        else:
            self.values += values
        self.continuous += [continuous] * len(low)
        return Leaf(shape, dtype, continuous)


def entries_of(space: spaces.Space[Any], keys: Any) -> spaces.Dict:
    """Return some entries of a `Dict` space, in its own order. Text lists keys with commas."""
    if not isinstance(space, spaces.Dict):
        raise WindowqError(f"--observation picks keys of a Dict, not of a {type(space).__name__}")
    wanted = [key.strip() for key in keys.split(",")] if isinstance(keys, str) else list(keys)
    if not wanted or not set(wanted) <= set(space.keys()):
        raise WindowqError(
            f"the observation has the keys {Labels(space.keys()).preview()}, not {keys!r}"
        )
    return spaces.Dict([(key, part) for key, part in space.items() if key in wanted])


def action_values(space: spaces.Space[Any], action_bins: Any) -> tuple[Structure | None, Any]:
    """Return an action space's structure, and what each entry may be. Boxes become even grids."""
    entries = FlatSpace.of(space, binned=action_bins is not None)
    dimensions = len(entries.bounds)
    if action_bins is None:
        few = _DEFAULT_ACTION_BINS**dimensions <= _DEFAULT_ACTIONS
        action_bins = _DEFAULT_ACTION_BINS if few else 3
    elif dimensions == 0:
        raise WindowqError("--action-bins is for continuous actions, and these are discrete")
    bins = for_each(counts(action_bins, "--action-bins"), dimensions, "--action-bins")
    size = math.prod([*bins, *(each.stop - each.start for each in entries.values)])
    if size > MAX_ACTIONS and dimensions:
        raise WindowqError(
            f"{dimensions} continuous action dimensions make more than {MAX_ACTIONS:,} actions; "
            "use fewer --action-bins"
        )
    check_alphabets(size, 0)
    grids, listed = map(_action_grid, entries.bounds, bins), iter(entries.values)
    values = tuple(tuple(next(grids if each else listed)) for each in entries.continuous)
    return entries.structure, values


def action_labels(values: Any) -> Labels:
    return Labels(map(label_of, product(*values)))


def _ends(space: Any) -> tuple[Any, Any]:
    """Return the least and the greatest value of each entry."""
    if isinstance(space, spaces.Box):
        return space.low.ravel(), space.high.ravel()
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int).ravel(), np.ones(space.shape, int).ravel()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        start = np.ravel(space.start).astype(object)  # or a small integer type may overflow
        return start, start + np.ravel(sizes).astype(object) - 1
    raise WindowqError(
        f"a {type(space).__name__} space has no finite set of cells; windowq reads Discrete, "
        "MultiDiscrete, MultiBinary, Box, Tuple and Dict; --observation picks keys of a Dict"
    )


def _action_grid(ends: tuple[Any, Any], bins: int) -> list[Any]:
    """Return even values, both ends included, with no more digits than the box's type has."""
    low, high = map(float, ends)
    if max(abs(low), abs(high)) >= UNBOUNDED:
        raise WindowqError(
            f"an action runs from {low:g} to {high:g}; a grid of actions needs finite bounds"
        )
    share = np.linspace(0, 1, bins) if bins > 1 else np.array([0.5])
    grid, dtype = (low * (1 - share) + high * share).clip(low, high), ends[0].dtype
    if dtype.kind != "f":
        return np.unique(grid.round().astype(dtype)).tolist()
    return [float(str(value)) for value in np.unique(grid.astype(dtype))]
