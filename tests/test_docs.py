"""The manual's examples run, and what it points to exists."""

import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from windowq.cli.app import build_app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for command in re.findall(r"^(?:uv run --no-dev )?windowq (.*)", code, re.MULTILINE):
            words = shlex.split(command, comments=True)
            result = CliRunner().invoke(build_app(), words, catch_exceptions=False)
            assert result.exit_code == 0, f"{command}: {result.stderr}"


def test_links_and_named_tests_exist():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    for page in PAGES:
        text = page.read_text("utf-8")
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
        for name in re.findall(r"`(test_\w+)`", text):
            assert f"def {name}(" in tests, f"{page.name} names {name}"


def test_the_readme_links_to_every_page():
    links = re.findall(r"\]\(([^)#]+)", PAGES[0].read_text("utf-8"))
    assert set(PAGES[1:]) <= {ROOT / link for link in links}


def test_links_name_headings_that_exist():
    for page in PAGES:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text("utf-8")):
            text = (page.parent / link if link else page).read_text("utf-8").lower()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
            assert anchor in anchors, f"{page.name} links to {link}#{anchor}"


def test_the_modules_that_the_maintainers_pages_name_exist():
    found = [ROOT / "tests", *(ROOT / "src").rglob("*"), *(ROOT / "tests").rglob("*")]
    paths = [path.as_posix() + "/" * path.is_dir() for path in found]
    for page in "architecture.md", "theory.md":
        text = (ROOT / "docs" / page).read_text("utf-8")
        for name in re.findall(r"`([\w/]+(?:\.py|/))`", text):
            assert any(path.endswith("/" + name) for path in paths), f"{page} names {name}"
