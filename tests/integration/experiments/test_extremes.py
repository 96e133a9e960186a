"""Combinations of valid but extreme settings give finite scores or a descriptive error."""

import random

import numpy as np
import pytest

from fera_dist.errors import FeraError
from tests.support import array_datasets

EXTREME_VALUES = {
    "task": ["intensity", "emotion"],
    "solver": ["simplemkl", "qcqp"],
    "C": [1e-12, 1e9, [1e-3, 1e5]],
    "tol": [1e-8, 0.99],
    "widths": [1e-30, 1e9],
    "degrees": [1, 10],
    "weight_floor": [1],
    "epsilon": [0, 2],
    "rows": [2, 5, 9],
    "rate": [0.01, 10_000],
    "smoothing": [60],
    "folds": [2, "manifest", "none"],
    "inner_folds": ["subject", 1000],
    "baseline": ["subject", "neutral"],
    "skip_speech": ["AU12"],
}
FEATURES = [
    array_datasets.RBF,
    array_datasets.LINEAR | {"kernel": "polynomial"},
    array_datasets.LINEAR | {"kernel": "intersection"},
    array_datasets.LINEAR | {"select": "f-score"},
    {"kind": "grey", "grid": 1, "kernel": "polynomial"},
    {"kind": "lbp", "grid": 32, "bins": "uniform-rotation-invariant"},
    {"kind": "lbp-top", "window": 31, "bins": "reduced", "misalign": {"shift": 64}},
]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """The directory of the datasets, and of the store that all cases share."""
    return tmp_path_factory.mktemp("extremes")


@pytest.fixture(scope="module")
def manifests(data_directory):
    """Three manifests. Subject b is not coded, c shows no AU, and z has no face in any frame."""
    clips = array_datasets.make_clips("abcdefgxy", 2, 16)
    for index, clip in enumerate(clips):
        clip.cells["fold"] = index // 2 % 3
        clip.labels *= {"b": np.nan, "c": 0}.get(clip.subject, 1)
        clip.labels["neutral"], clip.labels["speech"] = np.eye(2, 16, dtype=int)
    faceless_clips = array_datasets.make_clips("z", 1, 16)
    faceless_clips[0].x[:] = np.nan
    datasets = {"own": clips[:14], "other": clips[14:], "faceless": faceless_clips}
    return {
        name: array_datasets.write_dataset(data_directory / name, datasets[name])
        for name in datasets
    }


@pytest.mark.parametrize("seed", range(12))
def test_run_with_extreme_settings_gives_finite_scores_or_error(
    data_directory, manifests, tmp_path, seed
):
    rng = random.Random(seed)
    settings = {key: rng.choice(EXTREME_VALUES[key]) for key in rng.sample([*EXTREME_VALUES], 3)}
    settings["features"] = rng.sample(FEATURES, rng.choice([1, 2]))
    test_dataset = rng.choice(["other", "other", "faceless"])
    settings |= {"train": manifests["own"], "test": manifests[test_dataset]}
    experiment = array_datasets.PINNED_SETTINGS | {"folds": 3} | settings
    try:
        output = array_datasets.run_experiment(tmp_path, experiment, data_directory / "store")
    except FeraError as error:
        assert len(str(error).split()) > 8
    else:
        scores = output.predictions.query("success == 1").filter(like="_score")
        assert np.isfinite(scores).all(axis=None)
        assert len(scores) or (test_dataset, settings.get("folds")) == ("faceless", "none")
