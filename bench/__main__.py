"""Run every benchmark, each in a process of its own, or only those named."""

import subprocess
import sys

ALL = ("predictor", "trees", "limits", "fractal", "paper", "live", "files", "sharding", "grid")

for name in sys.argv[1:] or ALL:
    subprocess.run([sys.executable, "-m", f"bench.{name}"], check=True)
