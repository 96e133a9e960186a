"""Every metric in results.json, recomputed from predictions.csv and the labels."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

from fera_dist.datasets import check_manifest
from fera_dist.workflows.results import Results
from tests.support import array_datasets
from tests.support.reference_metrics import compute_icc_by_anova


def generate_incomplete_clips(subjects):
    """Return 3 clips for each of `subjects`, with unscored and uncoded frames.

    One clip has no face in any frame.
    """
    clips = array_datasets.make_clips(subjects, 3, signal=1.0)
    rng = np.random.default_rng(0)
    for clip in clips:
        clip.x[rng.random(len(clip.x)) < 0.15] = np.nan
        clip.labels.loc[rng.random(len(clip.x)) < 0.1, ["AU12", "AU12_r"]] = np.nan
    clips[1].x[:] = np.nan
    return clips


def add_means(target_metrics):
    """Return `target_metrics` and their means over targets, as results.json nests them."""
    means = pd.DataFrame(target_metrics).mean(axis=1).to_dict()
    return {"summary": means, "targets": target_metrics}


def compute_aucs(rows, labels, score_column):
    fold_aucs = [
        metrics.roc_auc_score(labels[fold.index], fold[score_column])
        for _, fold in rows.groupby("fold")
        if labels[fold.index].nunique() == 2
    ]
    if not fold_aucs:
        return {"2afc": np.nan, "2afc_pooled": np.nan}
    pooled_auc = metrics.roc_auc_score(labels, rows[score_column])
    return {"2afc": np.mean(fold_aucs), "2afc_pooled": pooled_auc}


def compute_detection_metrics(rows):
    target_metrics = {}
    for au in array_datasets.AUS:
        coded = rows.dropna(subset=au)
        scored = coded[coded.success == 1]
        y_true = scored[au]
        y_pred = scored[f"{au}_c"]
        target_metrics[au] = {
            **compute_aucs(scored, y_true, f"{au}_score"),
            "precision": metrics.precision_score(y_true, y_pred, zero_division=np.nan),
            "recall": metrics.recall_score(y_true, y_pred, zero_division=np.nan),
            "f1": metrics.f1_score(y_true, y_pred),
            "f1_with_lost": metrics.f1_score(coded[au], coded[f"{au}_c"].fillna(0)),
            "always_on_f1": metrics.f1_score(y_true, np.ones(len(scored))),
            "always_on_f1_with_lost": metrics.f1_score(coded[au], np.ones(len(coded))),
            "accuracy": metrics.accuracy_score(y_true, y_pred),
            "accuracy_with_lost": metrics.accuracy_score(coded[au], coded[f"{au}_c"].fillna(-1)),
        }
    return add_means(target_metrics)


def compute_intensity_metrics(rows):
    target_metrics = {}
    for au in array_datasets.AUS:
        y_true, y_pred = rows[[f"{au}_level", f"{au}_r"]].dropna().to_numpy().T
        target_metrics[au] = {
            "icc": compute_icc_by_anova(y_true, y_pred),
            "correlation": np.corrcoef(y_true, y_pred)[0, 1],
            "mae": metrics.mean_absolute_error(y_true, y_pred),
            "always_zero_mae": y_true.mean(),
        }
    return add_means(target_metrics)


def compute_emotion_metrics(rows):
    scored = rows[rows.success == 1]
    clips = rows.drop_duplicates("path")
    scored_clips = clips.dropna(subset="clip_emotion")
    target_metrics = {}
    for emotion in array_datasets.EMOTIONS:
        y_pred = clips.clip_emotion[clips.true_emotion == emotion]
        target_metrics[emotion] = {
            **compute_aucs(scored, scored.true_emotion == emotion, f"{emotion}_score"),
            "recall": (y_pred.dropna() == emotion).mean(),
            "recall_with_lost": (y_pred == emotion).mean(),
        }
    table = add_means(target_metrics)
    table["summary"] |= {
        "accuracy": metrics.accuracy_score(scored_clips.true_emotion, scored_clips.clip_emotion),
        "accuracy_with_lost": metrics.accuracy_score(
            clips.true_emotion, clips.clip_emotion.fillna("")
        ),
        "commonest_class_accuracy": clips.true_emotion.value_counts(normalize=True).max(),
        "frame_accuracy": metrics.accuracy_score(scored.true_emotion, scored.emotion),
        "frame_accuracy_with_lost": metrics.accuracy_score(
            rows.true_emotion, rows.emotion.fillna("")
        ),
    }
    return table


REFERENCE_FUNCTIONS = {
    "au": compute_detection_metrics,
    "intensity": compute_intensity_metrics,
    "emotion": compute_emotion_metrics,
}


def assert_metrics_match(record, task, rows):
    """Assert that `record` has exactly the metrics of `task` that the predictions `rows` give."""
    expected = REFERENCE_FUNCTIONS[task](rows)
    pairs = [(record["summary"], expected["summary"])]
    pairs += [(record["targets"][target], values) for target, values in expected["targets"].items()]
    for reported_values, expected_values in pairs:
        values = {
            name: np.nan if value is None else value for name, value in reported_values.items()
        }
        assert values == pytest.approx(expected_values, abs=2e-6, nan_ok=True)


def assert_frame_counts_match(record, rows):
    assert record["frames"] == len(rows)
    assert record["frames_lost"] == sum(rows.success == 0)


def assert_dataset_matches(dataset, task, rows, person_specific_subjects):
    """Assert that every metric and count of the record `dataset` follows from its `rows`."""
    is_person_specific = rows.subject.isin(person_specific_subjects)
    assert dataset["person_specific_subjects"] == person_specific_subjects
    assert ("person_specific" in dataset) == is_person_specific.any()
    assert_metrics_match(dataset["overall"], task, rows)
    assert_metrics_match(dataset["person_independent"], task, rows[~is_person_specific])
    if is_person_specific.any():
        assert_metrics_match(dataset["person_specific"], task, rows[is_person_specific])
    for key, column in (("folds", "fold"), ("subjects", "subject")):
        for name, group_rows in rows.groupby(column):
            assert_metrics_match(dataset[key][name], task, group_rows)
            assert_frame_counts_match(dataset[key][name], group_rows)
    assert_frame_counts_match(dataset, rows)
    assert dataset["items"] == rows.path.nunique()
    for target, counts in dataset["counts"].items():
        y_true = (rows.true_emotion == target) * 1.0 if task == "emotion" else rows[target]
        unscored_count = y_true[rows.success == 0].count()
        assert counts == {
            "coded": y_true.count(),
            "positives": y_true.sum(),
            "lost": unscored_count,
        }
    if task == "emotion":
        clips = rows.drop_duplicates("path")
        y_pred = clips.clip_emotion.fillna("unscored")
        matrix = metrics.confusion_matrix(
            clips.true_emotion, y_pred, labels=[*array_datasets.EMOTIONS, "unscored"]
        )
        assert dataset["confusion"] == matrix[:-1].tolist()


@pytest.mark.parametrize("task", REFERENCE_FUNCTIONS)
def test_run_with_incomplete_clips_reports_metrics_of_its_predictions(
    run_experiment, write_dataset, task
):
    train_clips = generate_incomplete_clips("abcde")
    test_clips = generate_incomplete_clips("efg")
    for clip in test_clips:
        clip.name = f"later_{clip.name}"
    output = run_experiment(
        task=task,
        folds=3,
        smoothing=[0, 0.2],
        train={"own": write_dataset(train_clips)},
        test={"other": write_dataset(test_clips)},
    )
    rows = output.join_clips(train_clips + test_clips)
    assert len(rows) == 20 * (len(train_clips) + len(test_clips))
    datasets = output.results["datasets"]
    assert list(datasets) == ["own", "other"]
    assert_dataset_matches(datasets["own"], task, rows[rows.dataset == "own"], [])
    assert_dataset_matches(datasets["other"], task, rows[rows.dataset == "other"], ["e"])
    assert any("1 of the 3 subjects in other" in note for note in output.results["notes"])


def test_run_with_subject_offsets_reports_perfect_within_subject_auc(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abcdef")
    for index, clip in enumerate(clips):
        clip.x[:] = 0
        clip.x[:, 0] = 2.0 * clip.labels["AU01"] + index // 2
    results = Results.load(
        run_experiment(targets=["AU01"], train={"own": write_dataset(clips)}).out
    )
    rows = results.figures.query("target == 'AU01'").set_index("measure")
    assert rows.loc["2afc", ["value", "high"]].tolist() == [1, 1]
    assert rows.loc["2afc", "low"] == pytest.approx(0.025 ** (1 / 6), abs=1e-6)
    assert rows.loc["2afc_pooled", "value"] < 0.9
    for text in (repr(results), results.report.read_text("utf-8")):
        assert "Within-subject 2AFC" in text
        assert "Pooled 2AFC" in text
    for metric, pooled in (("2afc", False), ("2afc_pooled", True)):
        figure = results.plot_curves(pooled=pooled)
        x, y = figure.axes[0].lines[1].get_data()
        assert np.trapezoid(y, x) == pytest.approx(rows.loc[metric, "value"], abs=3e-3)
        assert figure.legends[0].texts[0].get_text() == f"AU01  {rows.loc[metric, 'value']:.3f}"


@pytest.mark.parametrize("task", ["au", "intensity"])
def test_run_with_target_in_two_subjects_names_it_and_withholds_interval(
    run_experiment, write_dataset, task
):
    clips = array_datasets.make_clips("abcdef")
    for clip in clips[4:]:
        clip.labels[["AU01", "AU01_r"]] = 0
    manifest = write_dataset(clips)
    results = Results.load(run_experiment(task=task, train={"own": manifest}).out)
    description = "24 positive frames in 2 of 6 subjects"
    assert results.record["datasets"]["own"]["rare_targets"] == {"AU01": description}
    findings = check_manifest(manifest)
    assert findings.rare_targets["AU01"] == findings.rare_targets["AU01_r"] == description
    assert findings.format_text().endswith("too rare to trust: AU01, AU01_r, anger, fear.")
    rows = results.figures.query("measure in ('2afc', 'icc')").set_index("target")
    assert rows["low"].isna().to_dict() == {"AU01": True, "AU12": False, "All": False}
    reason = "fewer than 3 subjects have a positive"
    assert rows.loc["AU01", "no_interval_reason"] == reason
    for text in (" ".join(repr(results).split()), results.report.read_text("utf-8")):
        assert reason in text
        assert f"Too rare to trust in own: AU01 ({description})" in text


def test_run_with_rare_emotion_in_unevaluated_training_set_names_it(run_experiment, write_dataset):
    datasets = {
        "train": {"own": write_dataset(array_datasets.make_clips("abc"))},
        "test": {"other": write_dataset(array_datasets.make_clips("xy"))},
    }
    notes = " ".join(run_experiment(task="emotion", folds="none", **datasets).results["notes"])
    assert "in the training data (own): anger (3 positive items in 3 of 3 subjects)" in notes
    assert "in other: anger (2 positive items in 2 of 2 subjects)" in notes


def test_run_with_photo_training_and_sequence_without_fps_scores_every_frame(
    run_experiment, tmp_path
):
    rng = np.random.default_rng(0)
    (tmp_path / "sequence").mkdir()
    photos = [tmp_path / f"{index}.png" for index in range(8)]
    for path in [*photos, *(tmp_path / "sequence" / f"{index}.png" for index in range(5))]:
        Image.fromarray(rng.integers(0, 256, (32, 32), np.uint8)).save(path)
    train = pd.DataFrame({"path": photos, "subject": [*"aabbccdd"], "AU12": [0, 1] * 4})
    test = pd.DataFrame({"path": [tmp_path / "sequence"], "subject": "x", "AU12": 1})
    output = run_experiment(
        features=["lbp"],
        train={"photos": train.assign(face="aligned")},
        test={"sequence": test.assign(face="aligned")},
    )
    assert output.predictions.query("dataset == 'sequence'")["AU12_score"].count() == 5
    assert any("without fps were scored frame by frame" in note for note in output.results["notes"])
    assert Results.load(output.out).plot_timelines().axes[0].get_xlabel() == "Frame"


def test_run_with_unevaluated_target_or_emotion_adds_note(run_experiment, write_dataset):
    test_clips = array_datasets.make_clips("xy", 3)
    for clip in test_clips:
        clip.labels["AU01"] = 0
    settings = {
        "train": {"own": write_dataset(array_datasets.make_clips("abc", 2))},
        "test": {"other": write_dataset(test_clips)},
        "folds": "none",
    }
    assert "In other, AU01 cannot be measured" in run_experiment(**settings).results["notes"][0]
    note = run_experiment(task="emotion", **settings).results["notes"][0]
    assert note.startswith("2 items of other are not measured")
    assert "joy" in note
