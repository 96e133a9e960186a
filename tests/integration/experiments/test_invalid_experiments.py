"""Errors that can be known early are raised, with their remedy, before any face is tracked."""

import pandas as pd
import pytest

from fera_dist.errors import InputError
from fera_dist.workflows import dataset_loader
from tests.support import array_datasets


@pytest.fixture
def assert_rejected(run_experiment, monkeypatch):
    def assert_input_error(pattern, **settings):
        with monkeypatch.context() as patch, pytest.raises(InputError, match=f"(?s){pattern}"):
            patch.setattr(dataset_loader, "track_faces", lambda *_: pytest.fail("tracking began"))
            run_experiment(**settings)

    return assert_input_error


@pytest.fixture(scope="module")
def three_subject_manifest(tmp_path_factory):
    return array_datasets.write_dataset(
        tmp_path_factory.mktemp("three") / "set", array_datasets.make_clips("abc", 1)
    )


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"fold": 3}, "Unknown setting 'fold'; did you mean 'folds'"),
        ({"features": ["lgpb"]}, "Unknown feature 'lgpb'; did you mean"),
        ({"folds": 5}, "Cannot make 5 folds from 3 subjects; set folds to 3 or fewer"),
        ({"folds": 2}, "leaves 1 of the 3 subjects.*use more folds"),
        ({"folds": "manifest"}, "line 2 has no fold.*fill it in"),
        ({"targets": ["AU4"]}, "No training set codes AU04.*leave it out.*AU01, AU12"),
        ({"task": "emotion"}, "The only emotion is anger"),
        ({"features": ["shape"]}, "shape needs landmarks.*Use histogram features"),
        ({"features": [array_datasets.LINEAR | {"name": "y"}]}, "column feature_y"),
        ({"baseline": "subject"}, "32 frames of each person, and a has 20.*Add video"),
        ({"baseline": "neutral"}, "needs a neutral face of a; mark"),
        ({"skip_speech": ["AU12"]}, "no labels mark speech; add a column"),
        ({"leave_out": ["a0.mp4"]}, "'a0.mp4', which no manifest does.*'a_0.mp4'"),
        ({"leave_out": ["a_0.mp4"]}, "Too few subjects in own: 2, and 3 are needed.*Add subjects"),
    ],
)
def test_run_with_settings_that_data_cannot_serve_raises(
    assert_rejected, three_subject_manifest, settings, pattern
):
    assert_rejected(pattern, train={"own": three_subject_manifest}, **settings)


@pytest.mark.parametrize(
    ("settings", "pattern"),
    [
        ({"frames": "apex"}, "own has frames.*add a column apex"),
        ({"frames": 100}, "AU01 has no positives.*Leave it out"),
        ({"targets": ["AU21"]}, "own does not code AU21.*It codes AU01, AU12"),
    ],
)
def test_run_with_frame_protocol_that_data_cannot_serve_raises(
    assert_rejected, three_subject_manifest, settings, pattern
):
    assert_rejected(pattern, train={"own": {"manifest": three_subject_manifest, **settings}})


def test_run_with_missing_or_unreadable_files_raises(
    assert_rejected, run_experiment, write_dataset, tmp_path
):
    assert_rejected("nowhere.csv.*", train={"own": tmp_path / "nowhere.csv"})
    manifest = write_dataset(array_datasets.make_clips("abc"))
    (manifest.parent / "a_0.mp4").write_text("not a video")
    (manifest.parent / "b_1.mp4").write_text("")
    assert_rejected("a_0.mp4.*b_1.mp4.*empty.*leave_out = ", train={"own": manifest})
    output = run_experiment(train={"own": manifest}, leave_out=["a_0.mp4", "b_1.mp4"])
    assert set(output.predictions.path) == {"a_1.mp4", "b_0.mp4", "c_0.mp4", "c_1.mp4"}
    assert "Left out on request: a_0.mp4, b_1.mp4." in output.results["notes"]
    (manifest.parent / "c_0.mp4").unlink()
    assert_rejected(
        "line 6.*'c_0.mp4' does not exist; paths are relative to", train={"own": manifest}
    )


@pytest.mark.parametrize(
    ("value", "subjects", "pattern"),
    [
        (0, "abc", "AU12 has no positives in the training data.*Leave it out of targets"),
        (1, "abc", "AU12 has no negatives"),
        (0, "ab", "AU12 has no positives in fold c's training.*add subjects"),
    ],
)
def test_run_with_single_class_target_raises(
    assert_rejected, write_dataset, value, subjects, pattern
):
    clips = array_datasets.make_clips("abc", 1)
    for clip in clips[: len(subjects)]:
        clip.labels = clip.labels[["AU01"]].assign(AU12=value)
    assert_rejected(pattern, train={"own": write_dataset(clips)})


@pytest.mark.parametrize("section", ["train", "test"])
def test_run_with_empty_subject_raises(
    assert_rejected, write_dataset, three_subject_manifest, section
):
    clips = array_datasets.make_clips("xyz", 1)
    clips[1].subject = ""
    datasets = {"train": {"own": three_subject_manifest}, "test": {}}
    datasets[section]["other"] = write_dataset(clips)
    assert_rejected("line 3 has no subject.*fill in the column subject", **datasets)


@pytest.mark.parametrize("alias", ["s007", "S7", "S 007", "S_007", "s-07"])
@pytest.mark.parametrize("section", ["train", "test"])
def test_run_with_subject_spelled_two_ways_raises(assert_rejected, write_dataset, section, alias):
    datasets = {
        "train": {"own": write_dataset(array_datasets.make_clips(["S007", "a", "b"], 1, 4))},
        "test": {},
    }
    datasets[section]["other"] = write_dataset(array_datasets.make_clips([alias], 1, 4))
    assert_rejected("may be.*spell them alike", **datasets)


def test_run_with_identical_files_keeps_them_in_one_fold(
    assert_rejected, run_experiment, write_dataset, three_subject_manifest
):
    clips = array_datasets.make_clips("abcd", 1)
    clips[3].content_id = clips[0].name
    output = run_experiment(train={"own": write_dataset(clips)}, folds="subject")
    folds = output.predictions.groupby("subject").fold.first().to_dict()
    assert folds == {"a": "a", "b": "b", "c": "c", "d": "a"}
    assert output.get_fits("a")["AU12"]["rows"] == 40
    assert "Subjects who have identical files share a fold: a and d." in output.results["notes"]

    assert_rejected(
        "identical files.*remove one",
        train={"own": three_subject_manifest},
        test={"other": write_dataset(clips[3:])},
    )
    for fold, clip in enumerate(clips):
        clip.cells["fold"] = fold
    assert_rejected(
        "joined by identical files; put them in one fold", train={"own": write_dataset(clips)}
    )


@pytest.mark.parametrize(
    ("subject", "pattern"), [("synthetic-001", "is also in aam_set"), ("other", "identical files")]
)
def test_run_with_evaluated_subject_in_aam_set_raises(
    assert_rejected, generated_manifest, subject, pattern
):
    table = pd.read_csv(generated_manifest)
    table[["path", "labels"]] = table[["path", "labels"]].map(generated_manifest.parent.joinpath)
    train_manifest = table[1:] if subject != "other" else table
    assert_rejected(
        pattern,
        features=["aam"],
        train={"own": train_manifest},
        aam_set=table[:1].assign(subject=subject),
    )


def test_run_with_other_feature_width_in_test_set_names_file(run_experiment, write_dataset):
    test_clips = array_datasets.make_clips("z", each=1)
    test_clips[0].x = test_clips[0].x[:, :-2]
    with pytest.raises(InputError, match=r"z_0\.mp4\.npy has width 6, not 8"):
        run_experiment(
            train={"mine": write_dataset(array_datasets.make_clips("abc", each=1))},
            test={"other": write_dataset(test_clips)},
        )
