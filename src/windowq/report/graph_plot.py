"""Drawing a policy as a graph. Graphviz places the boxes and arrows, and Matplotlib draws them.

A graph with too many arrows to follow is drawn as the grid of its successors.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from windowq.core.errors import LimitError, WindowqError, import_extra
from windowq.core.labels import short
from windowq.core.limits import Limits
from windowq.formats.exports.graphs import TINTS, Diagram
from windowq.formats.exports.machine import NEVER
from windowq.policies.policy import Policy
from windowq.report.style import CLAIMED, INK, LITERAL, MUTED, axes_or_new

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NODES, MOST_COLUMNS = 80, 48

_EFFORT = Limits(entries=5_000_000)  # a policy that reaches more will not shrink to a drawing
_FEW_ARROWS, _ARROWS_PER_NODE = 30, 2.5  # past both, arrows cross more than they show
_PAGE_WIDTH, _MARGIN, _CELL, _FONT = 720.0, 6.0, 17.0, 9.0  # in points
_LINE = 12.0
_EMPTY_LABEL = (  # with the default padding, Graphviz warns that a short label's box is too small
    '<<TABLE FIXEDSIZE="TRUE" WIDTH="{}" HEIGHT="{}" BORDER="0" CELLPADDING="0" CELLSPACING="0">'
    "<TR><TD></TD></TR></TABLE>>"
)
_GRID_TEXT = 250.0  # points, for what each line of a grid stands for


def readable_diagram(policy: Policy) -> Diagram | None:
    """Return the policy's diagram, if it is small enough to draw."""
    try:
        diagram = Diagram.of(policy, _EFFORT)
    except LimitError:
        return None
    fits = not is_dense(diagram) or len(_columns(diagram)) <= MOST_COLUMNS
    return diagram if fits and 0 < len(diagram.machine.node) <= MOST_NODES else None


def is_dense(diagram: Diagram) -> bool:
    """Say whether a diagram is drawn as a grid."""
    arrows = sum(tail != head for tail, head in diagram.arrows)
    return arrows > max(_FEW_ARROWS, _ARROWS_PER_NODE * len(diagram.boxes))


def plot_graph(policy: Policy, ax: "Axes | None" = None) -> "Axes":
    """Draw the smallest controller that acts like the policy on every history that it expects."""
    diagram = readable_diagram(policy)
    if diagram is None:
        raise WindowqError(
            f"this policy is too large to draw: a drawing has at most {MOST_NODES} nodes, and "
            f"{MOST_COLUMNS} observations if it is dense; solve with --max-rows 40, or export it"
        )
    return _draw_grid(policy, diagram, ax) if is_dense(diagram) else _draw_arrows(diagram, ax)


class _Canvas:
    """Axes whose unit is a point. On a user's axes, the text shrinks with the drawing."""

    def __init__(self, ax: "Axes | None", width: float, height: float) -> None:
        width, height = width + 2 * _MARGIN, height + 2 * _MARGIN
        self.ax = axes_or_new(ax, (width / 72, height / 72))
        if ax is None:
            self.ax.set_position((0, 0, 1, 1))
        self.ax.set(xlim=(-_MARGIN, width - _MARGIN), ylim=(-_MARGIN, height - _MARGIN), aspect=1)
        self.ax.set_axis_off()
        room = self.ax.get_position(original=True).transformed(self.ax.figure.transSubfigure)
        self.scale = min(room.width / width, room.height / height) * 72 / self.ax.figure.dpi
        self.patches = import_extra("matplotlib.patches", "plot")

    def write(self, x: float, y: float, text: str, size: float = _FONT, **look: Any) -> None:
        look = {"ha": "center", "va": "center", "color": INK} | LITERAL | look
        self.ax.text(x, y, text, fontsize=size * self.scale, **look)

    def box(self, x: float, y: float, width: float, height: float, **look: Any) -> None:
        corner = x - width / 2, y - height / 2
        shape = f"round,pad=0,rounding_size={min(6, height / 5)}"
        self.ax.add_artist(self.patches.FancyBboxPatch(corner, width, height, shape, **look))


def _draw_arrows(diagram: Diagram, ax: "Axes | None") -> "Axes":
    """Lay it out across the page if it fits, and otherwise down the page."""
    for direction in "LR", "TB":
        graph = _sized(diagram, direction)
        graph.layout("dot")
        *_, width, height = _numbers(graph.graph_attr["bb"])
        if width <= _PAGE_WIDTH:
            break
    canvas, path = _Canvas(ax, width, height), import_extra("matplotlib.path", "plot").Path
    for name, (lines, colour) in diagram.boxes.items():
        placed = graph.get_node(name).attr
        x, y = _numbers(placed["pos"])
        size = 72 * float(placed["width"]), 72 * float(placed["height"])
        canvas.box(x, y, *size, facecolor=colour, edgecolor=CLAIMED)
        for line, text in enumerate(lines):
            look: dict[str, Any] = {"color": MUTED} if line else {"weight": "bold"}
            canvas.write(x, y + _LINE * ((len(lines) - 1) / 2 - line), text, **look)
    for (tail, head), lines in diagram.arrows.items():
        placed = graph.get_edge(tail, head).attr
        tip, *curve = (_numbers(each.removeprefix("e,")) for each in placed["pos"].split())
        codes = [path.MOVETO, *[path.CURVE4] * (len(curve) - 1)]
        look = {"color": MUTED, "linewidth": canvas.scale}
        canvas.ax.add_artist(canvas.patches.PathPatch(path(curve, codes), fill=False, **look))
        wing = 0.3 * (tip - curve[-1])[::-1] * [1, -1]
        corners = [tip, curve[-1] + wing, curve[-1] - wing]
        canvas.ax.add_artist(canvas.patches.Polygon(corners, **look))
        if lines:
            x, y = _numbers(placed["lp"])
            canvas.write(x, y, "\n".join(lines))
    return canvas.ax


def _sized(diagram: Diagram, direction: str) -> Any:
    """Give Graphviz the room that each text needs. It then looks at no fonts of the machine's."""
    measure = import_extra("matplotlib.textpath", "plot").text_to_path.get_text_width_height_descent
    font = import_extra("matplotlib.font_manager", "plot").FontProperties(size=_FONT, weight="bold")

    def room(lines: list[str]) -> tuple[int, int]:
        widths = (measure(line, font, ismath=False)[0] for line in lines)
        return round(max(widths)) + 4, round(_LINE * len(lines))

    graph = import_extra("pygraphviz", "plot").AGraph(
        directed=True, rankdir=direction, nodesep=0.22, ranksep=0.25
    )
    for name, (lines, _) in diagram.boxes.items():
        width, height = ((each + 8) / 72 for each in room(lines))
        graph.add_node(name, shape="box", label="", width=width, height=height)
    for ends, lines in diagram.arrows.items():
        label = _EMPTY_LABEL.format(*room(lines)) if lines else ""
        graph.add_edge(*ends, label=label, arrowsize=0.7)
    return graph


def _draw_grid(policy: Policy, diagram: Diagram, ax: "Axes | None") -> "Axes":
    """Give each node a line and each observation a column. A cell names the next node."""
    machine, columns = diagram.machine, _columns(diagram)
    boxes = [diagram.boxes[str(node)] for node in machine.node.tolist()]
    lines = [*zip(boxes, machine.after, strict=True)]
    if policy.observed_start:
        lines.insert(0, ((["start"], "#ffffff"), machine.first))
    headings = [short(policy.observation_text(symbol)) for symbol in columns]
    longest, wide = max(map(len, headings)), _CELL + 2 * len(str(machine.node.max()))
    upright, top = longest <= 3, _CELL * len(lines)
    canvas = _Canvas(ax, 110 + wide * len(columns) + _GRID_TEXT, top + 10 + 5 * longest)
    for column, heading in enumerate(headings):
        canvas.write(
            110 + wide * (column + 0.5),
            top + 3,
            heading,
            va="bottom",
            rotation=0 if upright else 90,
        )
    for line, (((title, *memory), colour), heads) in enumerate(lines):
        y = top - _CELL * (line + 0.5)
        canvas.box(52, y, 104, _CELL - 2, facecolor=colour, linewidth=0)
        canvas.write(4, y, short(title, 17), ha="left", weight="bold")
        text = short(", ".join(memory[-2:]), 52)
        canvas.write(116 + wide * len(columns), y, text, ha="left", color=MUTED)
        for column, head in enumerate(heads[columns].tolist()):
            if head != NEVER:
                x, tint = 110 + wide * (column + 0.5), TINTS[machine.action[head] % len(TINTS)]
                canvas.box(x, y, wide - 2, _CELL - 2, facecolor=tint, linewidth=0)
                canvas.write(x, y, str(machine.node[head]), _FONT - 1)
    return canvas.ax


def _columns(diagram: Diagram) -> list[int]:
    """Return the observations that can occur."""
    after, first = diagram.machine.after, diagram.machine.first
    occurs = (after != NEVER).any(axis=0) | ((first != NEVER) & (len(first) > 1))
    return np.flatnonzero(occurs).tolist()


def _numbers(text: str) -> Any:
    return np.array(text.split(","), float)
