"""Run every speed benchmark that needs no outside data: python -m benchmarks DIRECTORY"""

import subprocess
import sys

if len(sys.argv) != 2:
    sys.exit(__doc__)
for name in ("arrays", "solvers"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
for name in ("commands", "features", "scale"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", sys.argv[1]], check=True)
