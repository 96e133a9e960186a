"""Labels never go to a guessed face."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fera_dist
from fera_dist.config.loading import read_experiment
from fera_dist.errors import InputError
from tests.support.scenes import SIDE, render_expressions

SETTINGS = {"features": ["lbp"], "targets": ["AU12"], "folds": 2, "C": [1], "rows": 120}


@pytest.fixture(scope="module")
def photo_paths(tmp_path_factory):
    """Photos with a smiling face on the left, and a "similar", "small" or no face on the right."""
    directory = tmp_path_factory.mktemp("pairs")
    paths = {}
    for name, side in (("similar", SIDE), ("small", SIDE // 2), ("alone", 0)):
        pixels = np.full((SIDE, 2 * SIDE, 3), 110, np.uint8)
        pixels[:, :SIDE] = render_expressions(11, subject=7)[-1]
        if side:
            pixels[:side, -side:] = render_expressions(1, subject=8, side=side)[0]
        paths[name] = str(directory / f"{name}.png")
        Image.fromarray(pixels).save(paths[name])
    return paths


@pytest.fixture(scope="module")
def video_manifest(generated_manifest):
    manifest = pd.read_csv(generated_manifest)
    for column in ("path", "labels"):
        manifest[column] = [str(generated_manifest.parent / name) for name in manifest[column]]
    return manifest


@pytest.fixture
def run_on_faces(shared_store):
    def run_with_settings(train, **settings):
        experiment = SETTINGS | {"train": train} | settings
        return fera_dist.run(experiment, store=shared_store, workers=1, progress=False)

    return run_with_settings


def make_photo_row(path, **cells):
    return pd.DataFrame([{"path": path, "subject": "synthetic-001", "AU12": 1} | cells])


@pytest.mark.parametrize("baseline", ["none", "subject"])
def test_run_with_few_ambiguous_frames_excludes_and_names_them(
    run_on_faces, video_manifest, photo_paths, baseline
):
    path = photo_paths["similar"]
    manifest = pd.concat([video_manifest, make_photo_row(path)])
    results = run_on_faces({"mine": manifest}, baseline=baseline)
    expected = run_on_faces({"mine": video_manifest}, baseline=baseline)
    assert results.record["ambiguous_items"] == [{"dataset": "mine", "path": path}]
    assert "similar.png" in repr(results)
    assert "similar.png" in results.report.read_text()
    assert results.labels.query("path == @path")["AU12_label"].isna().tolist() == [True, True]
    pd.testing.assert_frame_equal(results.fits, expected.fits)
    pd.testing.assert_frame_equal(results.figures, expected.figures)


def test_run_with_many_ambiguous_frames_raises(run_on_faces, video_manifest, photo_paths):
    test = {"pairs": make_photo_row(photo_paths["similar"])}
    with pytest.raises(InputError, match=r'(?s)similar\.png.*1 of the 1 .* pairs.*face = "left"'):
        run_on_faces({"mine": video_manifest}, test=test)


def test_run_with_dataset_face_selects_that_face(run_on_faces, video_manifest, photo_paths):
    pair = make_photo_row(photo_paths["similar"])
    test = {
        "left": {"manifest": pair, "face": "left"},
        "right": {"manifest": pair, "face": "Right"},
        "cell": {"manifest": pair.assign(face="right"), "face": "left"},
        "small": make_photo_row(photo_paths["small"]),
    }
    results = run_on_faces({"mine": video_manifest}, test=test, folds="none")
    is_labelled = results.labels["AU12_label"].notna()
    rows = results.predictions[is_labelled]
    is_left = dict(zip(rows["dataset"], rows["box_x"] < SIDE, strict=True))
    assert is_left == {"left": True, "right": False, "cell": False, "small": True}
    assert results.record["ambiguous_items"] == []


def test_study_matrix_keeps_dataset_face():
    train = {"a": {"manifest": "a.csv", "face": "left"}, "b": "b.csv"}
    study = read_experiment({"train": train, "study": {"matrix": True}})
    assert study.variants[1].experiment.test["a"].face == "left"


def test_run_with_left_and_right_rows_for_one_face_raises(
    run_on_faces, video_manifest, photo_paths
):
    rows = [make_photo_row(photo_paths["alone"], face=f, subject=f) for f in ("left", "right")]
    with pytest.raises(InputError, match=r"select the same face.*alone\.png"):
        run_on_faces({"mine": video_manifest}, test={"pairs": pd.concat(rows)})


def test_extract_labels_of_ambiguous_item_are_missing(photo_paths, shared_store):
    manifest = pd.concat([make_photo_row(photo_paths[name]) for name in ("similar", "alone")])
    faces = fera_dist.extract(manifest, ["lbp"], store=shared_store, workers=1, progress=False)
    with pytest.warns(UserWarning, match=r"similar\.png"):
        np.testing.assert_array_equal(faces.labels["AU12"], [np.nan, np.nan, 1])


def test_run_with_photo_in_test_set_notes_default_features(
    run_on_faces, video_manifest, photo_paths
):
    test = {"still": make_photo_row(photo_paths["alone"])}
    results = run_on_faces({"mine": video_manifest}, test=test, features=None, folds="none")
    assert results.record["features"] == ["lgbp", "shape"]
    assert any("alone.png is a photo" in note and "lgbp, shape" in note for note in results.notes)
