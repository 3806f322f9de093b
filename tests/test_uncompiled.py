"""The kernels also run as plain Python, where a debugger and coverage reach them."""

import os
import subprocess
import sys
from pathlib import Path

RELEASED = "tests/test_snapshots.py::test_released_snapshots_go_on_as_recorded"
QUICK = [
    "tests/uncompiled.py",
    RELEASED,
    "tests/test_sweeps.py::test_faded_counts_equal_their_sums",
    "tests/test_trees.py::test_debug_one_names_the_deciding_context",
    "tests/test_logs.py::test_what_varies_becomes_a_star",
    "tests/test_logs.py::test_times_in_their_usual_spellings",
    "tests/test_fields.py::test_a_time_that_goes_backwards_is_no_time_passing",
]


def test_quick_tests_pass_without_the_compiler():
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *QUICK],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
