import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, f1_score, roc_auc_score

from fera_dist.errors import InputError
from fera_dist.media import write_video
from fera_dist.workflows.results import Results
from fera_dist.workflows.run import run
from tests.support import unsafe_names
from tests.support.html_pages import read_report


@pytest.fixture(scope="module")
def results(results_directory):
    return Results.load(results_directory)


def test_figures_recomputed_from_predictions_match_sklearn(results):
    rows = results.predictions.join(results.labels.filter(like="_label"))
    metrics = results.figures.set_index(["target", "measure"])["value"]
    for target in results.record["targets"]:
        y_true = rows[f"{target}_label"]
        y_pred = rows[f"{target}_c"]
        expected_auc = roc_auc_score(y_true, rows[f"{target}_score"])
        assert metrics[target, "2afc_pooled"] == pytest.approx(expected_auc, abs=1e-6)
        for key, table in (("subject", results.subjects), ("fold", results.folds)):
            f1_by_group = table[table["target"] == target].set_index(key)["f1"]
            for name, group in rows.groupby(key, observed=True):
                expected = f1_score(y_true[group.index], y_pred[group.index], zero_division=np.nan)
                assert f1_by_group[name] == pytest.approx(expected, abs=1e-6, nan_ok=True)
        counts = results.detections.set_index("target").loc[target, "hits":]
        assert counts.tolist() == confusion_matrix(y_true, y_pred).ravel()[::-1].tolist()


def test_labels_of_each_item_match_label_file(results, generated_manifest):
    labels = results.labels
    for item in pd.read_csv(generated_manifest).itertuples():
        expected = pd.read_csv(generated_manifest.parent / item.labels)["AU25"]
        assert labels["AU25_label"][labels["path"] == item.path].tolist() == expected.tolist()


def test_weights_of_each_fit_sum_to_one(results):
    totals = results.weights.groupby(["fold", "target"])["weight"].sum()
    assert totals.to_numpy() == pytest.approx(1)
    assert set(totals.index) == set(results.fits.set_index(["fold", "target"]).index)


def test_predictions_modified_by_caller_leaves_results_unchanged(results):
    predictions = results.predictions
    predictions["AU12_score"] = 0.0
    assert results.predictions["AU12_score"].nunique() > 1


def test_results_directory_overwritten_by_other_run_raises(results_directory, tmp_path):
    shutil.copytree(results_directory, tmp_path, dirs_exist_ok=True)
    results = Results.load(tmp_path)
    (tmp_path / "results.json").write_text(json.dumps(results.record | {"stages": {}}))
    assert results.model == tmp_path / "model"  # the same experiment, resumed
    (tmp_path / "results.json").write_text(json.dumps(results.record | {"fits": []}))
    for attribute in ("model", "predictions"):
        with pytest.raises(InputError, match="Another run"):
            getattr(results, attribute)


def test_predictions_unsafe_names_round_trip(unsafe_results):
    rows = unsafe_results.predictions
    assert set(rows["dataset"]) == {unsafe_names.DATASET}
    assert set(rows["subject"]) == set(unsafe_names.SUBJECTS)
    assert set(unsafe_results.subjects["subject"]) == set(unsafe_names.SUBJECTS)
    labels = unsafe_results.labels.filter(like="_label").idxmax(axis=1).str.removesuffix("_label")
    clips = rows.assign(label=labels).drop_duplicates("path")
    targets = unsafe_results.record["targets"]
    expected = confusion_matrix(clips["label"], clips["clip_emotion"], labels=targets)
    assert unsafe_results.confusion.iloc[:, :-1].to_numpy().tolist() == expected.tolist()


def test_plot_methods_unsafe_names_render(unsafe_results, matrix_results):
    predictions = unsafe_results.predictions
    path = predictions["path"][0]
    emotion = unsafe_names.EMOTIONS[1]
    timeline = unsafe_results.plot_timelines(emotion, path)
    plots = [
        unsafe_results.plot_curves(),
        unsafe_results.plot_subjects(),
        unsafe_results.plot_weights(),
        unsafe_results.plot_confusion(),
        timeline,
        matrix_results.plot_study(),
        matrix_results.plot_matrix("f1"),
    ]
    assert all(plot._repr_png_().startswith(b"\x89PNG") for plot in plots)
    scores = predictions[f"{emotion}_score"][predictions["path"] == path]
    assert timeline.axes[0].lines[-1].get_ydata().tolist() == scores.tolist()


def test_matrix_row_equals_metrics_of_variant(matrix_results):
    variant = matrix_results.variants["train=first"]
    summaries = variant.figures.query("target == 'All' and measure == 'f1'")
    expected = summaries.set_index(["dataset", "split"])["value"]
    row = matrix_results.matrix("f1").loc["first"]
    assert row["first"] == expected["first", "person_independent"]
    assert row["=second"] == expected["=second", "person_independent"]
    assert row["=second, person-specific"] == expected["=second", "person_specific"]


def test_results_intensity_task_has_zero_baseline_and_level_plot(
    tmp_path, generated_manifest, shared_store
):
    experiment = {
        "task": "intensity",
        "features": ["lbp"],
        "targets": ["AU12"],
        "folds": 2,
        "train": {"a": generated_manifest},
    }
    results = run(experiment, tmp_path, store=shared_store, progress=False)
    labels = results.labels["AU12_label"]
    page = read_report(tmp_path)
    assert repr(results).splitlines()[-3].endswith(f"  {labels.mean():.3f}")
    assert "Coded intensity" in page.plot_texts
    assert "Support vector regression" in page.text
    medians = results.predictions["AU12_r"].groupby(labels).median()
    assert results.plot_curves().axes[0].lines[0].get_ydata() == pytest.approx(medians.to_numpy())


def test_weights_with_feature_selection_reports_each_plane(tmp_path, manifest_halves, shared_store):
    experiment = {
        "features": [{"kind": "lbp-top", "kernel": "linear", "select": "f-score", "grid": 1}],
        "targets": ["AU12"],
        "folds": 2,
        "rows": 60,
        "train": {"a": manifest_halves[0]},
    }
    results = run(experiment, tmp_path, store=shared_store, progress=False)
    fractions = results.weights.query("fold != 'final'")[["selected", "XY", "XT", "YT"]].mean()
    assert fractions[1:].sum() == pytest.approx(1, abs=1e-5)
    expected_cells = " ".join(f"{fraction:.3f}" for fraction in fractions)
    assert f"AU12 {expected_cells}" in read_report(tmp_path).text


def test_losses_faceless_and_uncoded_datasets_counts_only_faceless(
    tmp_path, manifest_halves, shared_store
):
    blank_path = tmp_path / "blank.mp4"
    write_video(blank_path, np.full((5, 64, 64, 3), 90, np.uint8), 25)
    experiment = {
        "features": ["lbp"],
        "targets": ["AU12"],
        "folds": "none",
        "train": {"a": manifest_halves[0]},
        "test": {
            "dark": pd.DataFrame({"path": [str(blank_path)], "subject": ["dark"], "AU12": [1]}),
            "uncoded": manifest_halves[1].drop(columns="labels")[1:2],
        },
    }
    results = run(experiment, store=shared_store, progress=False)
    unscored_counts = results.losses.set_index("dataset")
    assert unscored_counts["no_face"].to_dict() == {"dark": 5, "uncoded": 0}
    assert not unscored_counts["other_face_only"].any()
    assert "F1 0.000 (always-on 1.000)" in read_report(results.folder).text
    assert "uncoded, person" not in repr(results)


def test_results_invalid_requests_raise_with_hint(results, matrix_results, tmp_path):
    request_by_hint = {
        "finished run": lambda: Results.load(tmp_path),
        "did you mean 'generated'": lambda: results.plot_curves("generate"),
        "person_independent": lambda: results.plot_subjects(split="person_specific"),
        "did you mean 'AU12'": lambda: results.plot_timelines("AU122"),
        'task = "emotion"': lambda: results.confusion,
        "one experiment": lambda: results.comparisons,
        r"variants\['train=first'\]": lambda: matrix_results.predictions,
        "holds no model": lambda: matrix_results.model,
        "did you mean '2afc'": lambda: matrix_results.matrix("afc"),
    }
    for hint, request in request_by_hint.items():
        with pytest.raises(InputError, match=hint):
            request()
