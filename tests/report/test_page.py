import base64
import re
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import windowq as wq
from fleets import FLEETS

AWKWARD = ["<b>", r"$\x$", "=1+1", "_hidden", "虎"]


class Page(HTMLParser):
    """A page's tags and text, and the text of each plot by its title."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.plots = [], [], {}
        self.source = path.read_text("utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            found = dict(attributes)
            drawing = base64.b64decode(found["src"].removeprefix("data:image/svg+xml;base64,"))
            self.plots[found["alt"]] = list(ElementTree.fromstring(drawing).itertext())

    def handle_data(self, text):
        self.text.append(text)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "page.html"


def test_a_sweeps_page_has_every_part_and_needs_no_network(path):
    before = repr(mpl.rcParams)
    swept = wq.sweep("example:tiger", windows="0,2", steps=1e6, seeds=2, report=path)
    page = Page(path)
    parts = ["Policy graph, window 2", "Learning curve, window 2", "Coverage, window 2"]
    assert list(page.plots) == ["Value against window", *parts]
    assert "optimum" in page.plots["Value against window"]
    assert swept.saved == [str(path)]
    assert not re.search(r"https?:|<script|<link|url\(", page.source)
    assert repr(mpl.rcParams) == before


def test_labels_stay_text_in_the_page_and_its_plots(path):
    tiger = wq.load("example:tiger")
    model = wq.Model(
        transition=tiger.transition,
        observation=tiger.observation,
        reward=-tiger.reward,
        sense="cost",
        discount=0.95,
        actions=AWKWARD[:3],
        observations=AWKWARD[3:],
        name="</title><i>",
    )
    wq.solve(model, window=2, explore="uniform", bound_seconds=0, report=path)
    page = Page(path)
    assert not {"b", "i"} & set(page.tags)
    assert {"</title><i>", "<b>", "Q(=1+1)", "True cost"} <= set(page.text)
    assert all(label in "".join(page.plots["Policy graph"]) for label in AWKWARD)


def test_a_large_table_shows_only_its_most_visited_rows(path):
    result = wq.solve("example:tiger", window=4, explore="uniform", bound_seconds=0, report=path)
    page = Page(path)
    assert page.tags.count("tr") == 1 + 100
    assert f"of {result.rows:,} rows" in page.source
    shares = [float(text[:-1]) for text in page.text if re.fullmatch(r"[\d.]+%", text)]
    assert shares == sorted(shares, reverse=True)
    assert shares[0] == pytest.approx(5)  # the start, where a restart lands


def test_a_users_memory_is_shown_by_its_own_labels(path):
    def update(lead, action, heard):
        step = 1 if heard == "tiger-left" else -1
        return max(-2, min(2, lead + step)) if action == "listen" else 0

    memory = wq.Memory(lambda _: 0, update, lambda lead: f"lead {lead}")
    wq.solve("example:tiger", memory=memory, explore="uniform", bound_seconds=0, report=path)
    page = Page(path)
    assert {f"lead {lead}" for lead in range(-2, 3)} <= set(page.text)
    assert "".join(page.plots["Policy graph"]).count(": listen") == 3


@pytest.mark.parametrize(
    ("task", "options"), [("learn", {"window": 1, "episodes": 0}), ("sweep", {"windows": 1})]
)
def test_a_logs_page_shows_no_true_value(path, task, options):
    rng = np.random.default_rng(0)
    columns = {name: rng.integers(2, size=500) for name in ("observation", "action", "reward")}
    getattr(wq, task)(pd.DataFrame(columns), report=path, **options)
    page = Page(path)
    assert "a log cannot try a policy" in page.text
    assert not any("true value" in text for text in page.plots.values())


def test_a_logs_page_leads_with_the_verdict_and_lists_the_departures_as_text(path):
    log = pd.DataFrame(FLEETS["pump"].log(10_000, 0)).replace("mid", "<b>mid</b>")
    wq.learn(log, discount=0.97, report=path)
    text = Page(path).text
    assert any(each.startswith("The log shows this policy to be better") for each in text)
    assert {"Saving", "Practice", "Where it departs from practice", "<b>mid</b>"} <= set(text)
    assert "Predicted" not in text


def test_without_the_extra_the_message_says_how_to_get_it_before_any_work(path, monkeypatch):
    monkeypatch.delitem(sys.modules, "windowq.report.page", raising=False)
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(wq.WindowqError, match=r"jinja2.*pip install \".\[plot\]"):
        wq.sweep("example:tiger", steps=1e15, report=path)


def test_a_solved_page_leads_with_the_saving_and_makes_no_claim(path):
    fleet = FLEETS["pump"]
    today = wq.rule(fleet.model(), fleet.act)
    result = wq.solve(fleet.model(), rounds=2, baseline=today, report=path)
    page = Page(path)
    assert re.search(r"<dt>(.*?)</dt>", page.source)[1] == "Saving"
    assert f"{100 * (1 - result.value / fleet.rule_value()):.3g}%" in page.text
    assert "baseline" in page.plots["Cost"]
    assert f"chosen: {result.rows} rows" in page.plots["Cost against size"]
    assert "claim" not in page.source + str(page.plots)


def test_a_run_whose_value_is_unknown_still_has_a_page(path):
    result = wq.solve("example:tiger", rounds=1)
    wq.write_page(replace(result, value=None, predicted=None, gap=None), path, title="Doors")
    assert {"Doors", "it was not measured"} <= set(Page(path).text)
