"""A page's `sh` blocks run in order in an empty folder. `console` blocks are not run."""

import os
import re
from pathlib import Path

import pytest
import yaml
from warm import Forked, shell

from fedmdmn.data import open_reader
from fedmdmn.scenario import Scenario, validate

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text() for page in sorted((ROOT / "docs").glob("*.md"))}
BLOCK = re.compile(r"^```sh\n(.*?)^```$", re.MULTILINE | re.DOTALL)
REAL_DATA = re.compile(r"\b(stroke|heart|parkinsons|amazon|pacs)\b")
LINK = re.compile(r"\]\((?!https?:)([^)\s]+)\)")
PATH = re.compile(r"(?<![\w/])(?:docs|tests|benchmarks)/[\w/-]+\.(?:md|py|yaml)(?:#[\w-]+)?")


def status_of(script, folder, **variables):
    return Forked(shell, folder, os.environ | variables, script).wait()


@pytest.mark.parametrize("page", [name for name, text in PAGES.items() if BLOCK.search(text)])
def test_its_commands_work(page, tmp_path, request):
    script = "".join(BLOCK.findall(PAGES[page]))
    # With a data folder named, nothing is downloaded.
    data = request.getfixturevalue("shared_data") if REAL_DATA.search(script) else tmp_path
    assert status_of(script, tmp_path, FEDMDMN_DATA=str(data)) == 0, (tmp_path / "log").read_text()
    for promised in re.findall(r"--out (\S+)", script):
        assert (tmp_path / promised).exists()


@pytest.mark.parametrize(
    ("script", "status"),
    [("fedmdmn init nothing; true", 2), ("echo 1/0 | python -", 1), ("python -c '' | grep .", 1)],
)
def test_a_command_that_fails_would_fail_its_page(tmp_path, script, status):
    assert status_of(script, tmp_path) == status


def test_the_scenarios_are_valid(tmp_path):
    blocks = re.findall(r"(?ms)^```yaml\n(data:.*?)^```$", "".join(PAGES.values()))
    assert len(blocks) > 5
    for block in blocks:
        open_reader(validate(Scenario, yaml.safe_load(block), "").data, tmp_path)


def test_links_lead_to_files_and_headings():
    files = [file for file in ROOT.iterdir() if file.is_file()]
    for folder in ("benchmarks", "clients", "docs", "examples", "fedmdmn", "scenarios", "server"):
        files += (ROOT / folder).rglob("*")
    written = [file for file in files if file.suffix in {".md", ".py", ".yaml", ".toml", ".ipynb"}]
    assert [(str(file), link) for file in written for link in broken_links(file)] == []


def test_a_broken_link_is_found(tmp_path):
    good = "# A `b`, c\n[x](#a-b-c) [x](https://example.org) docs/data.md#stops `tests/release/`"
    (page := tmp_path / "page.md").write_text(f"{good} [x](#a) [x](b.md) docs/c.md `tests/d.py`")
    assert broken_links(page) == ["#a", "b.md", "docs/c.md", "tests/d.py"]


def broken_links(file):
    """Of Markdown's links, and of the pages, tests and benchmarks that plain text names."""
    text = file.read_text(encoding="utf-8")
    links = [(file.parent, link) for link in LINK.findall(text) if file.suffix != ".py"]
    links += [(ROOT, link) for link in PATH.findall(text)]
    broken = []
    for folder, link in links:
        name, _, anchor = link.partition("#")
        target = folder / name if name else file
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def anchors(page):
    prose = re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
