"""Timing and printing that the benchmarks share."""

import sys
import time
from itertools import chain
from pathlib import Path

FERA = Path(sys.executable).with_name("fera")


def measure_cpu_time(function, repeats=1):
    """Return the lowest CPU time of `repeats` calls, so the first may compile, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return min(times), result


def print_table(title, header, rows):
    """Print `rows` as a Markdown table, each as soon as it is ready."""
    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
