"""Rendering synthetic subjects, and generating datasets from them."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from fera_dist.datasets import check_manifest
from fera_dist.datasets.synthetic import (
    AUS,
    EMOTIONS,
    Recipe,
    SyntheticSubject,
    generate,
    render_frames,
)
from fera_dist.datasets.synthetic.recipe import ClipSpec
from fera_dist.datasets.synthetic.timelines import sample_timeline
from fera_dist.descriptors import Bank, Descriptor, compute_histograms
from fera_dist.errors import InputError
from fera_dist.faces import Tracker, register
from fera_dist.media import read_frames, scan

SIZE = (230, 230)  # one pixel per face coordinate: the eyes are in row 100, the lips in row 142
PHOTO_RECIPE = Recipe(subjects=2, clips=1, frames=1, size=(96, 96))


def render_clip(intensities, subject_seed=1, seed=0, frame_rate=25.0):
    """Return the frames for `intensities` as a (frames, height, width, 3) array of int."""
    frames = render_frames(SyntheticSubject(subject_seed), intensities, SIZE, seed, frame_rate)
    return np.array(list(frames), int)


def render_photo(au, intensity):
    return render_clip({au: np.array([intensity])})[0]


@pytest.mark.parametrize("au", AUS)
def test_render_frames_au_changes_its_face_half_by_intensity(au):
    neutral_image = render_photo(au, 0)
    weak_row_changes = np.abs(render_photo(au, 2) - neutral_image).sum(axis=(1, 2))
    strong_row_changes = np.abs(render_photo(au, 5) - neutral_image).sum(axis=(1, 2))
    assert 0 < weak_row_changes.sum() < 0.8 * strong_row_changes.sum()
    upper_fraction = strong_row_changes[:118].sum() / strong_row_changes.sum()
    if int(au[2:]) in (1, 2, 4, 6, 7, 43, 45):
        assert upper_fraction > 0.7
    else:
        assert upper_fraction < 0.1


def test_render_frames_different_aus_look_different():
    neutral_image = render_photo("AU01", 0)
    correlations = np.corrcoef([(render_photo(au, 4) - neutral_image).ravel() for au in AUS])
    np.fill_diagonal(correlations, 0)
    assert correlations.max() < 0.9


def test_render_frames_same_subject_and_seed_is_deterministic():
    intensities = {"AU4": np.arange(3)}
    reference = render_clip(intensities)
    assert np.abs(render_clip(intensities, seed=1) - reference).mean() > 1
    assert np.abs(render_clip(intensities, subject_seed=2) - reference).mean() > 8
    np.testing.assert_array_equal(render_clip(intensities), reference)


def test_render_frames_other_frame_rate_has_same_head_motion():
    frames_at_5_fps = render_clip({"AU01": np.zeros(6)}, frame_rate=5)
    frames_at_10_fps = render_clip({"AU01": np.zeros(11)}, frame_rate=10)
    max_noise_difference = 12
    assert np.abs(frames_at_5_fps - frames_at_10_fps[::2]).max() <= max_noise_difference
    assert np.abs(frames_at_5_fps - frames_at_10_fps[:6]).max() > 30


@pytest.mark.parametrize("emotions", [False, True])
@pytest.mark.parametrize(("clips", "frames"), [(2, 1), (7, 1), (1, 2), (1, 9), (5, 20), (1, 445)])
def test_sample_timeline_each_subject_has_both_classes_outside_speech(clips, frames, emotions):
    recipe = Recipe(subjects=8, clips=clips, frames=frames, aus=AUS, emotions=emotions)
    for subject in range(recipe.subjects):
        timelines = [sample_timeline(ClipSpec(recipe, subject, clip)) for clip in range(clips)]
        for au in AUS:
            values = np.concatenate(
                [intensities[au][~is_speech] for intensities, is_speech in timelines]
            )
            assert values.min() == 0, au
            assert 2 <= values.max() <= 5, au


@pytest.mark.parametrize("frames", [1, 8])
def test_generate_all_aus_passes_manifest_check(tmp_path, frames):
    recipe = Recipe(subjects=2, frames=frames, aus=AUS, size=(64, 48), emotions=True, folds=2)
    check_report = check_manifest(generate(tmp_path, recipe))
    assert check_report.errors == ()
    assert check_report.frame_count == 4 * frames
    assert check_report.subjects == {"synthetic-001": 2, "synthetic-002": 2}
    assert {*AUS, *(f"{au}_r" for au in AUS)} <= set(check_report.labels)


def test_subject_seed_same_subject_id_is_equal():
    clip = ClipSpec(Recipe(), subject_index=2, clip_index=0)
    assert ClipSpec(Recipe(first_subject=3, seed=9), 0, 0).subject_seed == clip.subject_seed
    assert ClipSpec(Recipe(prefix="b"), 2, 0).subject_seed != clip.subject_seed


def test_generate_pickling_map_writes_same_files(tmp_path):
    def copy_with_pickle(value):
        return pickle.loads(pickle.dumps(value))

    def map_with_pickle(function, items):
        return [copy_with_pickle(function)(copy_with_pickle(item)) for item in items]

    recipe = Recipe(subjects=2, clips=5, frames=1, size=(96, 96), emotions=True, folds=2)
    manifest = pd.read_csv(generate(tmp_path / "a", recipe))
    generate(tmp_path / "b", recipe, map_with_pickle)
    assert list(manifest.emotion) == 2 * list(EMOTIONS)
    assert list(manifest.fold) == 5 * [1] + 5 * [2]
    for file in ["manifest.csv", *manifest.path, *manifest.labels]:
        assert (tmp_path / "a" / file).read_bytes() == (tmp_path / "b" / file).read_bytes()


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.mark.parametrize("is_generated", [False, True])
@pytest.mark.parametrize(
    "name", ["manifest.csv", "labels/synthetic-002_01.csv", "photos/synthetic-001_01.jpg"]
)
def test_generate_user_file_changes_nothing(tmp_path, name, is_generated):
    if is_generated:
        generate(tmp_path, PHOTO_RECIPE)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("edited")
    expected = read_files(tmp_path)
    with pytest.raises(InputError, match=f"{name} exists"):
        generate(tmp_path, replace(PHOTO_RECIPE, seed=1))
    assert read_files(tmp_path) == expected


def test_generate_other_recipe_replaces_only_generated_files(tmp_path):
    generate(tmp_path / "reused", PHOTO_RECIPE)
    (tmp_path / "reused/labels/user.csv").write_text("user")
    recipe = replace(PHOTO_RECIPE, subjects=3, size=(80, 80))
    generate(tmp_path / "reused", recipe)
    generate(tmp_path / "fresh", recipe)
    for name, content in read_files(tmp_path / "fresh").items():
        if name.suffix != ".sha256":
            assert (tmp_path / "reused" / name).read_bytes() == content
    assert (tmp_path / "reused/labels/user.csv").read_text() == "user"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recipe(aus=("AU99",)), "AU99"),
        (lambda: Recipe(frames=0), "frames = 0"),
        (lambda: replace(Recipe(subjects=2), folds=3), "3 folds from 2 subjects"),
        (lambda: render_frames(SyntheticSubject(1), {}), "at least one AU"),
        (
            lambda: render_frames(SyntheticSubject(1), {"AU1": np.zeros(2), "AU2": np.zeros(3)}),
            "shapes",
        ),
        (lambda: render_frames(SyntheticSubject(1), {"AU1": np.array([np.nan])}), "0 to 5"),
    ],
)
def test_recipe_and_render_frames_invalid_arguments_raise(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_generate_clips_are_trackable_and_learnable_across_subjects(tmp_path):
    aus = ("AU04", "AU12", "AU25", "AU43")
    recipe = Recipe(subjects=5, clips=1, frames=40, aus=aus, rate=5)
    manifest = pd.read_csv(generate(tmp_path, recipe))
    labels = pd.concat(pd.read_csv(tmp_path / file) for file in manifest.labels)
    faces = []
    meshes = []
    for path in manifest.path:
        tracker = Tracker()
        for rgb in read_frames(tmp_path / path, scan(tmp_path / path)):
            (face,) = tracker.push(rgb)
            faces.append(register(rgb, face.landmarks)[0])
            meshes.append(face.landmarks)

    def measure_gap(upper_point, lower_point):
        return np.array([mesh[lower_point, 1] - mesh[upper_point, 1] for mesh in meshes])

    assert np.corrcoef(measure_gap(13, 14), labels.AU25_r)[0, 1] > 0.8
    assert np.corrcoef(measure_gap(159, 145), labels.AU43_r)[0, 1] < -0.7

    histograms = np.sqrt(compute_histograms(np.array(faces), Descriptor(Bank())))
    subject_indices = np.repeat(range(5), 40)
    for au in aus:
        scores = cross_val_predict(
            RidgeClassifier(),
            histograms,
            labels[au],
            groups=subject_indices,
            cv=LeaveOneGroupOut(),
            method="decision_function",
        )
        assert roc_auc_score(labels[au], scores) > 0.9, au
