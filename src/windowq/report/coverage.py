"""How evenly the data cover a table."""

from typing import TYPE_CHECKING

import numpy as np

from windowq.core.arrays import Floats
from windowq.policies.policy import Policy
from windowq.report.style import MARKED, TRUE, axes_or_new, dress, legend_above

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 300  # closer together at the head, where visits fall fastest
_BULK = 0.9
_WIDE_RANGE = 30  # of visits, past which the scale is logarithmic


def plot_coverage(policy: Policy, ax: "Axes | None" = None) -> "Axes":
    """Plot the visits to each row, most visited first. Rows far down the tail are unreliable."""
    ax, visits = axes_or_new(ax, (7.0, 3.0)), np.sort(row_visits(policy)[policy.learned])[::-1]
    visits = visits[visits > 0]  # a rule has rows that its log never reached
    counted = are_counts(visits)
    shown = visits if counted else visits / visits.sum()
    ends = np.unique((len(visits) * np.linspace(0, 1, _MOST_POINTS) ** 2).round().astype(int))
    heights = shown[ends[:-1]]
    uneven = heights[0] > _WIDE_RANGE * heights[-1]
    floor = heights[-1] / 2 if uneven else 0
    ax.stairs(heights, ends, baseline=floor, fill=True, color=TRUE, alpha=0.15)
    ax.stairs(heights, ends, baseline=None, color=TRUE, linewidth=2)
    bulk = int(np.searchsorted(visits.cumsum(), _BULK * visits.sum())) + 1
    share = f"{bulk:,} of {len(visits):,} rows take {_BULK:.0%} of the visits"
    ax.axvline(bulk, color=MARKED, linestyle="--", label=share)
    ax.set_yscale("log" if uneven else "linear")
    ax.set(xlim=(0, len(visits)), ylim=(floor, None))
    ax.yaxis.set_major_formatter("{x:,.0f}" if counted else "{x:.3g}")
    ax.locator_params(axis="x", integer=True, nbins=5)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    dress(ax, "rows, most visited first", "visits" if counted else "share of visits")
    legend_above(ax)
    return ax


def row_visits(policy: Policy) -> Floats:
    """Return each row's own visits. A fallback row only pools those of others."""
    return np.where(policy.learned, policy.visits.sum(axis=1), 0.0)


def are_counts(visits: Floats) -> bool:
    """Whether visits were counted, rather than weighted or computed from a model."""
    return bool(visits.sum() > 1 and (visits == visits.round()).all())
