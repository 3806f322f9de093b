import signal
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and other programs' answers, which is not part of the project."""
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the reference data in ../shared")
    return SHARED


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and their children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
