"""Follow "Adding a model" in docs/architecture.md, with the page's own code."""

import inspect
import re
import sys
from pathlib import Path

import pytest
import test_contract
import test_limits
import test_sweeps

import streamctx as sc
import streamctx.kernels.rules
import streamctx.models
from streamctx.cli import main, modelling
from streamctx.engine import budget

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text()
CONTRACT = {
    name: test
    for name, test in vars(test_contract).items()
    if name.startswith("test_") and list(inspect.signature(test).parameters) == ["make"]
}


def entry(table):
    """What the page says to add to the dict of that name."""
    return re.search(rf'`"(\w+)": "([\w.]+)"` to `{table}`', PAGE).groups()


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    files = re.findall(r"^```py\n# (\S+)\.py\n(.*?)^```", PAGE, re.S | re.M)
    name, home = entry("_HOMES")
    with pytest.MonkeyPatch.context() as patch:
        for path, code in files:
            package, _, module = path.replace("/", ".").rpartition(".")
            folder = tmp_path_factory.mktemp(module)
            (folder / f"{module}.py").write_text(code)
            patch.setattr(f"{package}.__path__", [*sys.modules[package].__path__, str(folder)])
        patch.setitem(sc._HOMES, name, home)
        patch.setattr(sc, "__all__", sorted(sc._HOMES))
        patch.setitem(modelling.MODELS, *entry("MODELS"))
        yield getattr(streamctx, name)
        delattr(sc, name)


@pytest.mark.parametrize("test", CONTRACT.values(), ids=CONTRACT)
def test_it_keeps_the_contract(make, test):
    test(make)


def test_it_lives_under_a_cap(make, monkeypatch):
    test_limits.test_merging_obeys_the_cap(make)
    monkeypatch.setattr(budget, "FEWEST_SLICES", 120)
    test_sweeps.test_reloading_in_the_middle_of_a_sweep_changes_nothing(make, 150, None)


def test_the_command_learns_and_saves_it(make, tmp_path):
    text, state = tmp_path / "a.txt", tmp_path / "a.sctx"
    text.write_text("abc" * 100)
    assert not main(["learn", str(text), "--model", entry("MODELS")[0], "--state", str(state)])
    model = sc.load(state)
    assert type(model) is make and model.predict_one({"context": "ab"}) == "c"
