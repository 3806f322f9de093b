"""Each layer imports only those below it, as docs/architecture.md says."""

import ast
import subprocess
import sys
from pathlib import Path

import streamctx

PACKAGE = Path(streamctx.__file__).parent
LAYERS = [
    {"symbols", "settings", "text", "plotting", "interrupts", "locking"},
    {"kernels"},
    {"snapshot", "sequences"},
    {"alphabet", "streams", "loading"},
    {"trees"},
    {"models"},
    {"pipeline", "evaluation", "measures"},
    {"events"},
    {"readers", "session"},
    {"tally"},
    {"live", "sharding", "reports"},
    {"cli"},
    {"__main__"},
]
HEIGHTS = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        home = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for package, *rest in (name.split(".") for name in imported(path)):
            target = rest[0] if package == "streamctx" and rest else home
            if target != home and HEIGHTS.get(target, -1) >= max(HEIGHTS[home], 1):
                upward.append((str(path.relative_to(PACKAGE)), target))
    assert sorted(set(upward)) == []


def test_slow_imports_wait_until_they_are_needed():
    def loaded_by(program):
        command = [sys.executable, "-c", f"import sys, streamctx; {program}; print(*sys.modules)"]
        return set(
            subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
        )

    assert not loaded_by("import streamctx.cli") & {"numpy", "numba", "river"}
    assert not loaded_by("streamctx.Predictor") & {"river.metrics", "matplotlib", "scipy.stats"}
