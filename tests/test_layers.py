"""Each layer imports only those below it, as docs/architecture.md says."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import streamctx

PACKAGE = Path(streamctx.__file__).parent
LAYERS = [
    {"symbols", "settings", "text", "plotting", "interrupts", "locking"},
    {"kernels", "index", "times"},
    {"coded"},
    {"snapshot", "sequences"},
    {"vocabulary", "slots", "loading", "fields"},
    {"engine", "trees"},
    {"models"},
    {"pipeline", "evaluation", "measures", "segments", "classes"},
    {"alarms", "events", "sklearn"},
    {"readers", "session"},
    {"tally"},
    {"live", "sharding", "reports"},
    {"cli"},
    {"__main__"},
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text())
    )
    for path in PACKAGE.rglob("*.py")
}
# Parts of other libraries' interfaces that begin with an underscore.
NOT_PRIVATE = {"_get_params", "_raw_memory_usage", "_replace", "_asdict", "_fields", "_make"}
NOT_PRIVATE |= {"_exit", "_getframe", "_ALL_BROKERS_DOWN"}


def imported(tree):
    """Everything, wherever in the module it is imported, as dotted names."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def our_modules(tree):
    names = (name if name in MODULES else name.rpartition(".")[0] for name in imported(tree))
    return {name for name in names if name in MODULES} - {"streamctx"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name not in NOT_PRIVATE


def test_imports_point_down():
    upward = set()
    for module, tree in MODULES.items():
        for target in our_modules(tree):
            home, away = module.split(".")[1], target.split(".")[1]
            if away != home and HEIGHTS[away] >= max(HEIGHTS[home], 1):
                upward.add((module, target))
    assert not upward


def test_imports_form_no_circle():
    graph = {name: our_modules(tree) for name, tree in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_no_module_touches_anothers_private_names():
    trespasses = []
    for module, tree in MODULES.items():
        own = set()
        others = []
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef):
                own.add(node.name)
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                if ast.unparse(node.value) in ("self", "cls", "super()"):
                    own.add(node.attr)
                else:
                    others.append(node)
        names = [ast.unparse(node) for node in others if node.attr not in own]
        names += [name for name in imported(tree) if is_private(name.rpartition(".")[2])]
        if not module.startswith("streamctx.kernels.jit"):
            trespasses += [(module, name) for name in names]
    assert not trespasses


def test_only_jit_uses_the_compilers_insides():
    for module, tree in MODULES.items():
        insides = ("numba", "llvmlite", "ctypes")
        if not module.startswith("streamctx.kernels.jit"):
            assert not [name for name in imported(tree) if name.startswith(insides)], module


def test_only_the_trie_knows_its_records():
    records = {"nodes", "leaves", "entries", "roots", "pools", "occupied", "flagged", "owners"}
    for module, tree in MODULES.items():
        if not module.startswith("streamctx.kernels.trie"):
            for node in ast.walk(tree):
                if isinstance(node, ast.Attribute) and node.attr in records:
                    assert not re.search(r"\b(m|store)$", ast.unparse(node.value)), module


def test_slow_imports_wait_until_they_are_needed():
    def loaded_by(program):
        command = [sys.executable, "-c", f"import sys, streamctx; {program}; print(*sys.modules)"]
        return set(
            subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
        )

    assert not loaded_by("import streamctx.cli") & {"numpy", "numba", "river"}
    assert not loaded_by("streamctx.Predictor") & {"river.metrics", "matplotlib", "scipy.stats"}
