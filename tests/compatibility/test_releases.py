"""Stores, models and results that a release wrote open, whole, in this version."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fera_dist
from fera_dist.faces import REGISTRATION_TRANSFORMS
from fera_dist.features import make_feature
from fera_dist.features.histogram import LgbpTop
from fera_dist.features.kinds import KIND_VERSIONS
from fera_dist.features.kinds import KINDS as FEATURE_KINDS
from fera_dist.store import Store
from fera_dist.store.layout import ARTIFACT_LAYOUTS
from fera_dist.store.maintenance import take_inventory
from tests.support.model_files import write_model_json

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
MODEL_NAMES = ("au", "intensity", "emotion", "aam")
OPTIONS = {"workers": 1, "progress": False}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name.removesuffix(".tar.xz"))
def release_directory(request, tmp_path, monkeypatch):
    """The working directory, with the contents of one release's archive."""
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_experiment(name):
    datasets = {
        "train": {"drawn": pd.read_csv("train.csv")},
        "test": {"held": pd.read_csv("test.csv")},
    }
    return json.loads(Path("experiments.json").read_text())[name] | datasets


def assert_contains_table(actual_path, expected_path):
    """Later versions may add columns, but must keep each released column and its values."""
    expected = pd.read_csv(expected_path)
    actual = pd.read_csv(actual_path)[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-5, obj=str(expected_path))


def test_archives_include_first_format_release():
    assert "0.2.0.tar.xz" in [path.name for path in ARCHIVES]


def test_store_verify_reads_every_artifact(release_directory, run_fera):
    artifacts = take_inventory(Store("store")).artifacts
    assert len(artifacts) == len([*release_directory.glob("store/*/*/zarr.json")])
    assert {artifact.state for artifact in artifacts} == {"finished"}
    assert len({artifact.key.kind for artifact in artifacts} & ARTIFACT_LAYOUTS.keys()) >= 11
    process = run_fera("store", "verify", "store", cwd=release_directory)
    assert process.returncode == 0
    assert f"Read {len(artifacts)} parts" in process.stdout


def test_run_on_released_store_reuses_tracks(release_directory):
    results = fera_dist.run(read_experiment("au"), "rerun", store="store", **OPTIONS)
    stages = results.record["stages"]
    assert stages.get("Tracking faces", {"tasks": 0})["tasks"] == 0
    fresh_results = fera_dist.run(read_experiment("au"), "fresh", store="new-store", **OPTIONS)
    assert fresh_results.record["stages"]["Tracking faces"]["tasks"] > 0
    pd.testing.assert_frame_equal(results.predictions, fresh_results.predictions, atol=1e-4)


def test_extract_on_released_store_reuses_features(release_directory):
    features = [{"kind": "lbp", "grid": 1}]
    stored_paths = sorted(release_directory.glob("store/features/*"))
    cached = fera_dist.extract("test.csv", features, store="store", **OPTIONS)
    assert sorted(release_directory.glob("store/features/*")) == stored_paths
    fresh = fera_dist.extract("test.csv", features, store="new-store", **OPTIONS)
    np.testing.assert_array_equal(cached.features["lbp"].compute(), fresh.features["lbp"].compute())


@pytest.mark.parametrize("store", ["store", "new-store"])
@pytest.mark.parametrize("name", MODEL_NAMES)
def test_predict_with_released_model_gives_released_scores(release_directory, name, store):
    fera_dist.predict(f"results/{name}/model", "test.csv", "frames.csv", store=store, **OPTIONS)
    assert_contains_table("frames.csv", f"expected/{name}/frames.csv")


@pytest.mark.parametrize("name", ["au", "emotion"])
def test_explain_with_released_model_ranks_positives_higher(release_directory, name):
    assert (fera_dist.explain(f"results/{name}/model").score > 0).all()


@pytest.mark.parametrize("name", [*MODEL_NAMES, "study"])
def test_results_load_gives_released_tables(release_directory, name):
    results = fera_dist.Results.load(f"results/{name}")
    expected_paths = [p for p in Path("expected", name).iterdir() if p.name != "frames.csv"]
    assert expected_paths
    for expected_path in expected_paths:
        getattr(results, expected_path.stem).reset_index().to_csv("actual.csv", index=False)
        assert_contains_table("actual.csv", expected_path)
    assert "held" in repr(results)
    assert "held" in results._repr_html_()


def test_results_load_gives_released_predictions_and_plots(release_directory):
    results = {name: fera_dist.Results.load(f"results/{name}") for name in (*MODEL_NAMES, "study")}
    for experiment in (results["au"], *results["study"].variants.values()):
        expected = pd.read_csv(experiment.folder / "predictions.csv")
        np.testing.assert_allclose(
            experiment.predictions["AU12_score"], expected["AU12_score"], 1e-6
        )
        assert len(experiment.labels) == len(expected)
    plots = [
        results["au"].plot_curves(),
        results["au"].plot_subjects(),
        results["au"].plot_weights(),
        results["au"].plot_timelines(),
        results["intensity"].plot_curves(),
        results["emotion"].plot_confusion(),
        results["study"].plot_study(),
        results["study"].plot_matrix(),
    ]
    assert all(plot.axes for plot in plots)


class LgbpTopVersion2(LgbpTop):
    version = 2

    def extract(self, run, rows, stride):
        return 2 * super().extract(run, rows, stride)


def test_predict_after_new_algorithm_versions_gives_released_scores(release_directory, monkeypatch):
    def get_shifted_transform(landmarks, size):
        return REGISTRATION_TRANSFORMS[1](landmarks, size) + np.array([[0, 0, 5], [0, 0, 5]])

    monkeypatch.setitem(KIND_VERSIONS, "lgbp-top", (LgbpTop, LgbpTopVersion2))
    monkeypatch.setitem(FEATURE_KINDS, "lgbp-top", LgbpTopVersion2)
    monkeypatch.setitem(REGISTRATION_TRANSFORMS, 2, get_shifted_transform)
    assert make_feature("lgbp-top").version == 2
    fera_dist.predict("results/au", "test.csv", "frames.csv", store="new-store", **OPTIONS)
    assert_contains_table("frames.csv", "expected/au/frames.csv")

    released_scores = pd.read_csv("frames.csv")["AU12_score"]
    content = json.loads(Path("results/au/model/model.json").read_text())
    for name in ("lgbp-top", "registration"):
        algorithms = content["algorithms"] | {name: 2}
        write_model_json(Path("results/au/model"), content | {"algorithms": algorithms})
        frames = fera_dist.predict("results/au", "test.csv", store="new-store", **OPTIONS).frames
        assert (frames["AU12_score"] - released_scores).abs().max() > 0.01, name


@pytest.mark.parametrize("name", ["registration", "lgbp-top", "later-feature"])
def test_predict_with_later_algorithm_version_asks_for_upgrade(release_directory, name):
    content = json.loads(Path("results/au/model/model.json").read_text())
    write_model_json(
        Path("results/au/model"), content | {"algorithms": content["algorithms"] | {name: 99}}
    )
    with pytest.raises(fera_dist.FeraError, match=f"version 99 of {name}.*upgrade fera_dist"):
        fera_dist.predict("results/au", "test.csv", **OPTIONS)
