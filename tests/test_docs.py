"""The code in the README, the docs and the examples runs, and the links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import streamctx as sc

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {"__name__": "page"}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M):
        exec(compile(block, page.name, "exec"), scope)
    assert ("__builtins__" in scope) == ("```python" in page.read_text())


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "api.md").read_text()
    methods = [name for name in vars(sc.Model) if not name.startswith("_")]
    assert [name for name in [*sc.__all__, *methods] if f"`{name}" not in reference] == []


@pytest.mark.parametrize("example", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_run(example, tmp_path):
    run = subprocess.run([sys.executable, example], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and run.stdout, run.stderr
