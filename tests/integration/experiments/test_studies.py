"""Studies and the cross-database matrix, compared with the same experiments run one by one."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fera_dist.errors import InputError
from fera_dist.workflows import dataset_loader
from tests.support import array_datasets


def get_auc_rows(study, target=None):
    """Return the "2afc" rows of `target` in the table of `study`, by variant and dataset."""
    return {
        (row["variant"], row["dataset"]): row
        for row in study.results["table"]
        if row["measure"] == "2afc" and row["target"] == target
    }


def get_protocols(study):
    return {key: row["protocol"] for key, row in get_auc_rows(study).items()}


def get_comparison_keys(study, *columns):
    """Return the distinct tuples of `columns` among the comparisons of `study`."""
    return {tuple(row[column] for column in columns) for row in study.results["comparisons"]}


def get_fold_subjects(variant, dataset):
    """Return the set of subjects of each fold that `variant` has in `dataset`."""
    rows = variant.predictions[variant.predictions.dataset == dataset]
    return set(rows.groupby("fold").subject.apply(frozenset))


def test_study_with_shared_stages_runs_them_once_and_equals_single_run(
    run_experiment, write_dataset
):
    settings = {
        "features": ["lbp"],
        "folds": 2,
        "train": {"own": write_dataset(array_datasets.make_clips("abcd"))},
    }
    study = run_experiment(
        study={"C": [0.1, 10], "kernel": ["linear", "rbf", "intersection"]}, **settings
    )
    task_counts = {name: stage["tasks"] for name, stage in study.results["stages"].items()}
    assert task_counts["Tracking faces"] == 8
    assert task_counts["Describing faces"] == 1
    assert task_counts["Computing kernels"] == 2  # linear and RBF share their dot products
    single_run = run_experiment(
        **settings | {"C": 10, "features": [{"kind": "lbp", "kernel": "rbf"}]}
    )
    assert study.get_variant(4).predictions.equals(single_run.predictions)
    expected = single_run.results["datasets"]["own"]["overall"]
    row = get_auc_rows(study)["C=10, kernel=rbf", "own"]
    assert row["value"] == expected["summary"]["2afc"]
    assert [row["low"], row["high"]] == expected["intervals"]["summary"]["2afc"]
    assert len(pd.read_csv(study.out / "study.csv")) == len(study.results["table"])
    assert len(get_comparison_keys(study, "first", "second")) == 15


def test_study_comparison_with_same_subjects_uses_paired_jackknife(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abcdef")
    study = run_experiment(study={"rows": [24, 1000]}, folds=3, train={"own": write_dataset(clips)})
    subject_weights = np.r_[np.ones((1, 6)), 1 - np.eye(6)]  # all, then each one left out
    f1_values = []
    for index in (0, 1):
        rows = study.get_variant(index).join_clips(clips)
        rows = rows.assign(
            numerator=2 * rows.AU12 * rows.AU12_c, denominator=rows.AU12 + rows.AU12_c
        )
        sums = rows.groupby("subject")[["numerator", "denominator"]].sum()
        f1_values.append((subject_weights @ sums.numerator) / (subject_weights @ sums.denominator))
    differences = f1_values[1] - f1_values[0]
    table = pd.read_csv(study.out / "comparisons.csv").query("target == 'AU12' and measure == 'f1'")
    value, low, high = table[["value", "low", "high"]].to_numpy().ravel()
    assert value == pytest.approx(differences[0], abs=2e-6)
    assert (low + high) / 2 == pytest.approx(differences[0], abs=2e-6)
    standard_error = np.sqrt(5 * differences[1:].var())
    assert 2.57 * standard_error < high - value < 5 * standard_error + 0.03  # t with 5 and 2 df
    assert table[["first", "second"]].to_numpy().tolist() == [["rows=24", "rows=1000"]]


@pytest.mark.parametrize("targets", [None, ["AU1", "AU12"]])
def test_matrix_with_unequal_targets_averages_common_ones_and_equals_single_run(
    run_experiment, write_dataset, targets
):
    second_clips = array_datasets.make_clips("wxyz")
    for clip in second_clips:
        clip.labels = clip.labels[["AU12"]]
        clip.rate = 50
    manifests = {
        "one": write_dataset(array_datasets.make_clips("abcd")),
        "two": write_dataset(second_clips),
    }
    settings = {"folds": 2, "targets": targets}
    study = run_experiment(
        study={"matrix": True}, train=manifests, leave_out=["w_1.mp4"], **settings
    )
    assert get_protocols(study) == {
        (f"train={train_names}", name): "cross-validation" if name in train_names else "test"
        for train_names in ("one", "two", "one+two")
        for name in manifests
    }
    assert study.results["targets"] == ["AU12"]
    mean_rows = get_auc_rows(study)
    for key, row in get_auc_rows(study, "AU12").items():
        assert mean_rows[key]["value"] == row["value"]
    variants = [study.get_variant(index) for index in range(3)]
    expected_targets = [["AU01", "AU12"], ["AU12"], ["AU01", "AU12"]]
    assert [variant.results["targets"] for variant in variants] == expected_targets
    assert {variant.results["settings"]["rate"] for variant in variants} == {25}
    assert len(get_comparison_keys(study, "first", "second", "dataset")) == 6

    datasets = {"train": {"one": manifests["one"]}, "test": {"two": manifests["two"]}}
    single_run = run_experiment(leave_out="w_1.mp4", **datasets, **settings)
    assert variants[0].predictions.equals(single_run.predictions)
    assert get_fold_subjects(variants[1], "two") == get_fold_subjects(variants[2], "two")


def test_study_with_videos_and_photos_uses_same_default_features(
    run_experiment, write_dataset, tmp_path
):
    rng = np.random.default_rng(0)
    rows = []
    for index in range(8):
        path = tmp_path / f"{index}.png"
        Image.fromarray(rng.integers(0, 256, (32, 32), np.uint8)).save(path)
        rows.append({"path": path, "subject": f"p{index // 2}", "AU12": index % 2})
    manifests = {
        "videos": write_dataset(array_datasets.make_clips("abc")),
        "photos": pd.DataFrame(rows).assign(face="aligned"),
    }
    study = run_experiment(
        features=None, study={"train": ["videos", "photos"]}, train=manifests, rows=60
    )
    first, second = (study.get_variant(index).results["settings"]["features"] for index in (0, 1))
    assert first == second


def test_matrix_with_subjects_in_two_datasets_reports_them_as_person_specific(
    run_experiment, write_dataset
):
    second_clips = array_datasets.make_clips("abx")
    for clip in second_clips:
        clip.name = f"again_{clip.name}"
    manifests = {
        "one": write_dataset(array_datasets.make_clips("abc")),
        "two": write_dataset(second_clips),
    }
    study = run_experiment(study={"matrix": True}, train=manifests)
    splits = {}
    for row in study.results["table"]:
        splits.setdefault((row["variant"], row["dataset"]), set()).add(row["split"])
    assert splits["train=one", "two"] == {"person_independent", "person_specific", "overall"}
    assert splits["train=one+two", "two"] == {"person_independent"}
    assert study.get_variant(2).predictions.groupby("subject").fold.nunique().max() == 1
    assert study.get_variant(2).get_fits("a")["AU12"]["rows"] == 160
    assert any("taken for one person: a, b" in note for note in study.results["notes"])
    # In "two", the first variant's person-independent split is only x, so it has no counterpart.
    comparison_keys = get_comparison_keys(study, "first", "dataset")
    assert ("train=one", "two") not in comparison_keys
    assert ("train=two", "two") in comparison_keys


@pytest.mark.parametrize("matrix", [False, True])
def test_study_with_only_train_dataset_never_evaluates_it(run_experiment, write_dataset, matrix):
    datasets = {
        "main": write_dataset(array_datasets.make_clips("abc")),
        "extra": {"manifest": write_dataset(array_datasets.make_clips("xyz")), "only_train": True},
    }
    varied_settings = {"train": ["main", ["main", "extra"], "extra"], "matrix": matrix}
    assert get_protocols(run_experiment(study=varied_settings, train=datasets)) == {
        ("train=main", "main"): "cross-validation",
        ("train=main+extra", "main"): "cross-validation",
        ("train=extra", "main"): "test",
    }


def test_matrix_with_unequal_emotions_trains_on_common_ones(run_experiment, write_dataset):
    manifests = {
        "three": write_dataset(array_datasets.make_clips("abc", 3)),
        "two": write_dataset(array_datasets.make_clips("xyz", 2)),
    }
    study = run_experiment(task="emotion", study={"matrix": True}, train=manifests)
    for index in range(3):
        assert study.get_variant(index).results["targets"] == ["anger", "fear"]
    assert any("3 items of three are not measured" in note for note in study.results["notes"])


def test_study_with_varied_targets_has_separate_means_and_no_comparisons(
    run_experiment, write_dataset
):
    study = run_experiment(
        study={"targets": ["AU01", "AU12"]},
        train={"own": write_dataset(array_datasets.make_clips("abc"))},
    )
    for au in array_datasets.AUS:
        key = f"targets={au}", "own"
        assert get_auc_rows(study)[key]["value"] == get_auc_rows(study, au)[key]["value"]
    assert study.results["comparisons"] == []


def test_study_with_unequal_evaluated_frames_adds_note(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abc")
    for clip in clips:
        clip.labels["neutral"] = 1 * (clip.labels.index == 0)
    manifests = {"own": write_dataset(clips)}
    for baseline, is_note_expected in (("subject", False), ("neutral", True)):
        notes = run_experiment(study={"baseline": ["none", baseline]}, train=manifests).results[
            "notes"
        ]
        assert any("same frames" in note for note in notes) == is_note_expected


def test_study_with_invalid_last_variant_raises_before_tracking(
    run_experiment, write_dataset, monkeypatch
):
    monkeypatch.setattr(dataset_loader, "track_faces", lambda *_: pytest.fail("tracking began"))
    with pytest.raises(InputError, match="No training set codes AU04"):
        run_experiment(
            study={"targets": ["AU01", "AU04"]},
            train={"own": write_dataset(array_datasets.make_clips("abc"))},
        )
