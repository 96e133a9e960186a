"""The experiments on real faces, through the installed `fera` command.

From the checkout: python -m benchmarks.accuracy DATA DIRECTORY [NAME...]
DATA holds the directories javanese, grid, genki and london, each with a manifest.csv. The
experiment files, the store and the results are written to DIRECTORY.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.timing import FERA

_FINE = '{kind = "lgbp-top", grid = 6, mirror = true}'
_FOUR = 'features = ["lbp", "lbp-top", "lgbp", "lgbp-top"]'
_SMALL = "rows = 2000\nsmoothing = [0]"
# Each is its settings, its training sets, its test sets and its study.
EXPERIMENTS = {
    "emotion": ('task = "emotion"', ["javanese"], [], ""),
    "smile": ("folds = 4", ["genki"], ["london"], ""),
    "aus": ('features = ["lgbp-top"]', ["javanese"], ["grid"], ""),
    "emotion-baseline": ('task = "emotion"\nbaseline = "subject"', ["javanese"], [], ""),
    "aus-default-histogram": (f"features = [{_FINE}]", ["javanese"], ["grid"], ""),
    "aam": (
        "folds = 4",
        ["genki"],
        [],
        'features = ["aam-mouth", "aam-eyes", ["aam-mouth", "aam-eyes"]]',
    ),
    "matrix": ("folds = 4", ["genki", "london"], [], "matrix = true"),
    "descriptors": (_SMALL, ["javanese"], [], _FOUR),
    "descriptors-emotion": (f'task = "emotion"\n{_SMALL}', ["javanese"], [], _FOUR),
    "bins": (
        f'features = ["lgbp"]\n{_SMALL}',
        ["javanese"],
        [],
        'bins = ["uniform", "full", "reduced", "rotation-invariant", "uniform-rotation-invariant"]',
    ),
    "kernels": (
        f'features = ["lgbp"]\n{_SMALL}',
        ["javanese"],
        [],
        'kernel = ["intersection", "linear", "polynomial", "rbf"]',
    ),
    "misalignment": (
        _SMALL,
        ["javanese"],
        [],
        f"{_FOUR}\nmisalign = [{', '.join(f'{{rotation = {d}}}' for d in (0, 3, 7, 11))}]",
    ),
}


def run_experiment(data_directory, directory, name):
    settings, train, test, study = EXPERIMENTS[name]
    lines = [settings]
    for section, datasets in (("train", train), ("test", test)):
        paths = [f"{s} = {json.dumps(str(data_directory / s / 'manifest.csv'))}" for s in datasets]
        lines += [f"[{section}]", *paths]
    if study:
        lines += ["[study]", study]
    (directory / f"{name}.toml").write_text("\n".join([*lines, ""]))
    print(f"\n### {name}\n", flush=True)
    start = time.perf_counter()
    subprocess.run(
        [FERA, "run", f"{name}.toml", "--out", name, "--overwrite"], cwd=directory, check=True
    )
    print(f"{time.perf_counter() - start:.0f} s", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= set(EXPERIMENTS):
        sys.exit(f"{__doc__}\nThe names are {', '.join(EXPERIMENTS)}.")
    data_directory, directory = (Path(argument).absolute() for argument in sys.argv[1:3])
    directory.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[3:] or EXPERIMENTS:
        run_experiment(data_directory, directory, name)
