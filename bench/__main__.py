"""Run every benchmark, each in a process of its own, or only those named."""

import subprocess
import sys
from pathlib import Path

ALL = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {"common"})

for name in sys.argv[1:] or ALL:
    subprocess.run([sys.executable, "-m", f"bench.{name}"], check=True)
