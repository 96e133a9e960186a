"""F-scores, against their definition."""

import numpy as np
import pytest

from fera_dist.errors import InputError
from fera_dist.learning import compute_f_scores


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_compute_f_scores_random_features_matches_formula(dtype):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], 50, p=[0.7, 0.3])
    X = rng.integers(0, 65536, (50, 21)).astype(float)
    positives = X[y > 0]
    negatives = X[y < 0]
    between_class = (positives.mean(0) - X.mean(0)) ** 2 + (negatives.mean(0) - X.mean(0)) ** 2
    within_class = positives.var(0, ddof=1) + negatives.var(0, ddof=1)
    assert compute_f_scores(X.astype(dtype), y) == pytest.approx(between_class / within_class)


def test_compute_f_scores_constant_and_separating_columns_score_zero_and_infinity():
    y = np.repeat([1, -1], [3, 7])
    X = np.column_stack([np.full(10, 0.1), y / 10])
    assert compute_f_scores(X, y).tolist() == [0, np.inf]


def test_compute_f_scores_one_class_raises():
    with pytest.raises(InputError, match="both classes"):
        compute_f_scores(np.eye(3), [1, 1, 1])


def test_compute_f_scores_nan_raises():
    with pytest.raises(InputError, match="NaN"):
        compute_f_scores([[0], [np.nan]], [1, -1])
