"""Run every benchmark, each in a process of its own, or only those named.

python -m bench trees limits:size,capped
"""

import subprocess
import sys
from pathlib import Path

ALL = sorted({path.stem for path in Path(__file__).parent.glob("[a-z]*.py")} - {"common"})

jobs = [argument.replace(":", ",").split(",") for argument in sys.argv[1:] or ALL]
if any(name not in ALL for name, *_ in jobs):
    sys.exit(f"Usage: python -m bench [NAME[:PART,...] ...]. The names are {', '.join(ALL)}.")
failed = []
for name, *parts in jobs:
    if subprocess.run([sys.executable, "-m", f"bench.{name}", *parts]).returncode:
        failed.append(name)
if failed:
    sys.exit(f"Failed: {', '.join(failed)}")
