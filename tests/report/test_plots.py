import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import windowq as wq
from windowq.report.coverage import plot_coverage
from windowq.report.graph_plot import plot_graph
from windowq.report.policy_map import plot_policy
from windowq.report.values import plot_curve, plot_loss, plot_sweep


def drawn(ax, label):
    handles, labels = ax.get_legend_handles_labels()
    return handles[labels.index(label)]


@pytest.fixture(scope="module")
def tiger():
    return wq.sweep("example:tiger", windows="2..4", exact=True, bound_seconds=0)


@pytest.fixture(scope="module")
def threshold_policy():
    """The reward is for saying whether x is above 0.5. No y is above 2."""

    def reset(rng):
        reading = rng.random(), 2 * rng.random()
        return reading, reading

    def step(reading, action, rng):
        return *reset(rng), float(action == (reading[0] > 0.5)), False

    system = wq.Simulator(
        reset, step, ["low", "high"], discount=0, bounds={"x": (0, 1), "y": (0, 3)}
    )
    return wq.learn(system, window=0, explore="uniform", bins=[4, 3], steps=2_000).policy


def test_a_sweep_is_drawn_on_the_given_axes(tiger):
    ax = Figure().add_subplot()
    assert plot_sweep(tiger, ax) is ax
    expected = [[2, 12.0441], [3, 18.5858], [4, 17.2186]]
    assert drawn(ax, "true value").get_xydata() == pytest.approx(np.array(expected), abs=1e-4)
    assert drawn(ax, "recommended").get_xdata() == [3]


def test_plots_leave_pyplot_alone(tiger):
    plot_sweep(tiger), plot_coverage(tiger.policy), plot_graph(tiger.policy)
    assert plt.get_fignums() == []


def test_loss_is_positive_for_rewards_and_for_costs(tiger):
    loss = drawn(plot_loss(tiger, optimum=19.3714), "measured loss").lines[0].get_ydata()
    assert list(loss) == pytest.approx([7.3273, 0.7856, 2.1528], abs=1e-3)
    costs = wq.sweep("example:machine-repair", windows="0..1", exact=True)
    assert min(drawn(plot_loss(costs), "measured loss").lines[0].get_ydata()) > 0
    with pytest.raises(wq.WindowqError, match="optimum="):
        plot_loss(tiger)


def test_the_learning_curve_ends_at_the_result():
    options = {"window": 1, "explore": "uniform", "steps": 100_000, "bound_seconds": 0}
    run = wq.learn("example:tiger", curve=True, **options)
    last = drawn(plot_curve(run), "true value").get_xydata()[-1]
    assert last == pytest.approx([100_000, run.value])
    with pytest.raises(wq.WindowqError, match="curve=True"):
        plot_curve(wq.learn("example:tiger", **options))


def test_a_map_has_each_cells_action_and_fades_unseen_cells(threshold_policy):
    ax = plot_policy(threshold_policy)
    colours, legend = ax.collections[0].get_array(), ax.get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["low", "high"]
    low, high = (patch.get_facecolor() for patch in legend.get_patches())
    np.testing.assert_allclose(colours[:2], [[low, low, high, high]] * 2)
    assert (colours[2] >= 0.75).all()


@pytest.mark.parametrize(("x", "action"), [(0.1, 0), (0.9, 1)])
def test_a_map_of_one_dimension_holds_the_other(threshold_policy, x, action):
    ax = plot_policy(threshold_policy, dimensions=["y"], at={"x": x})
    assert [line[0, 1] for line in ax.collections[0].get_segments()] == [action, action]


def test_what_cannot_be_drawn_is_refused(tiger, threshold_policy):
    with pytest.raises(wq.WindowqError, match="continuous"):
        plot_policy(tiger.policy)
    with pytest.raises(wq.WindowqError, match="no dimension 'z' among x, y"):
        plot_policy(threshold_policy, dimensions=["z"])


def test_the_frontier_marks_the_chosen_size():
    run = wq.solve("example:tiger", rounds=1)
    ax = wq.plot_frontier(run)
    assert drawn(ax, "best found").get_xydata().tolist() == [list(each) for each in run.frontier]
    assert drawn(ax, "chosen: 5 rows").get_xydata()[0] == pytest.approx([5, 19.3714], abs=1e-4)


@pytest.mark.parametrize("observations", [2, 12])
def test_sixty_nodes_are_drawn_and_no_text_covers_another(observations):
    model = wq.Model([[[1]]] * 2, [[1 / observations] * observations], [[0, 1]], 0.9)
    counter = wq.Memory(lambda _: 0, lambda count, action, seen: (count + seen) % 60)
    ax = plot_graph(wq.rule(model, lambda count: int(count == 59), counter))
    ax.figure.draw_without_rendering()
    assert sum(": " in text.get_text() for text in ax.texts) == 60
    boxes = [text.get_window_extent() for text in ax.texts]
    assert max(box.count_overlaps(boxes) for box in boxes) == 1
    assert min(text.get_fontsize() for text in ax.texts) > 7.9


def test_short_labels_draw_without_warnings_from_graphviz(capfd):
    model = wq.Model([[[1]]] * 2, [[0.5, 0.5]], [[0, 1]], 0.9)
    counter = wq.Memory(lambda _: 0, lambda count, action, seen: (count + seen) % 3)
    plot_graph(wq.rule(model, lambda count: int(count == 2), counter))
    assert capfd.readouterr().err == ""
