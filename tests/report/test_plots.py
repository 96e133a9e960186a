import numpy as np
import pytest
from sklearn.metrics import precision_recall_curve, roc_auc_score

from fera_dist.output.results_reader import ResultsReader
from fera_dist.report.curves import CURVE_POINT_COUNT, average_curves, compute_curve
from fera_dist.report.timelines import plot_timelines, select_median_excerpts


def test_compute_curve_many_scores_gives_subset_of_sklearn_curve():
    rng = np.random.default_rng(0)
    is_positive = rng.random(50_000) < 0.03
    scores = (rng.normal(size=50_000) + 1.5 * is_positive).round(3)
    curve = compute_curve(is_positive, scores)
    precision, recall, _ = precision_recall_curve(is_positive, scores)
    expected_points = set(zip(precision, recall, strict=True))
    assert len(curve.recall) <= 2 * CURVE_POINT_COUNT + 1
    assert set(zip(curve.precision, curve.recall, strict=True)) <= expected_points
    area = np.trapezoid(curve.recall, curve.false_positive_rate)
    assert area == pytest.approx(roc_auc_score(is_positive, scores), abs=1e-3)


def test_average_curves_with_fold_offsets_has_mean_fold_auc():
    rng = np.random.default_rng(0)
    is_positive = rng.random(600) < 0.2
    folds = np.split(np.arange(600), [40, 200])
    offsets = np.repeat([0, 3, -2], [40, 160, 400])
    scores = (rng.normal(size=600) + is_positive + offsets).round(1)
    curve = average_curves(is_positive, scores, folds)
    area = np.trapezoid(np.r_[0, curve.recall, 1], np.r_[0, curve.false_positive_rate, 1])
    expected = np.mean([roc_auc_score(is_positive[rows], scores[rows]) for rows in folds])
    assert area == pytest.approx(expected, abs=2e-3)


def test_select_median_excerpts_one_target_gives_clip_of_median_error(results_directory):
    reader = ResultsReader(results_directory)
    (excerpt,) = select_median_excerpts(reader, ["AU12"])
    rows = reader.predictions.assign(label=reader.labels["AU12_label"])
    clips = rows.assign(is_error=rows["AU12_c"] != rows["label"]).groupby("path", observed=True)
    error_rates = clips["is_error"].mean()[clips["label"].nunique() == 2]
    (path,) = set(rows["path"][excerpt.rows])
    assert error_rates[path] == sorted(error_rates)[len(error_rates) // 2]


def test_plot_timelines_without_timestamps_uses_frame_indices(results_directory):
    reader = ResultsReader(results_directory)
    reader.predictions["timestamp"] = np.nan
    (axes,) = plot_timelines(reader, select_median_excerpts(reader, ["AU12"])).axes
    assert axes.lines[-1].get_xdata() == pytest.approx(np.arange(40))
    assert axes.get_xlabel() == "Frame"
