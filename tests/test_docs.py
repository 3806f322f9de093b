"""The code in the README, the docs and the examples runs, and the links and the API are right."""

import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import streamctx as sc
from streamctx import cli, live, readers, sharding

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs" / "api.md").read_text()
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "page"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M):
        exec(compile(block, page.name, "exec"), scope)
    assert ("__builtins__" in scope) == ("```python" in page.read_text())


@every_page
def test_commands_are_well_formed(page):
    for block in re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.S | re.M):
        for command in re.findall(r"(?:^|\| )streamctx (.*)", block.replace("\\\n", ""), re.M):
            assert cli._parse(shlex.split(command.partition(" > ")[0], comments=True)).run


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    table = PAGES[0].read_text().partition("## Docs")[2]
    assert [page.name for page in PAGES[2:] if f"(docs/{page.name})" not in table] == []


def test_every_public_name_is_documented():
    methods = [name for name in vars(sc.Model) if not name.startswith("_")]
    names = [*sc.__all__, *methods, *live.__all__, *readers.__all__, *sharding.__all__]
    assert [name for name in names if not re.search(rf"`{name}\b", REFERENCE)] == []


def test_documented_arguments_and_defaults_are_the_real_ones():
    calls = re.findall(r"(?:^\| |, )`(?:(\w+)\.)?(\w+)\((.*?)\)`(?= \||, `)", REFERENCE, re.M)
    assert len(calls) > 60
    for owner, name, listed in calls:
        homes = [getattr(sc, owner)] if owner else [sc, sc.Predictor, live, sharding]
        found = [getattr(home, name) for home in homes if hasattr(home, name)]
        if not found:
            assert name in ("len", "str", "run", "stop")
            continue
        real = {
            each.name if each.default is each.empty else f"{each.name}={each.default!r}"
            for each in inspect.signature(found[0]).parameters.values()
            if each.name != "self" and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        }
        written = {each for each in listed.replace('"', "'").split(", ") if each[:1].isalpha()}
        shared = {"by=None", "alphabet=None", "max_size=1024", "half_life=None"}
        assert written | (shared if listed.endswith("...") else set()) == real, name


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_run(example, tmp_path):
    run = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and run.stdout, run.stderr
