"""Platt scaling, against logistic regression."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from fera_dist.learning import fit_sigmoid


@pytest.mark.parametrize("separation", [0, 1, 30])
def test_fit_sigmoid_smoothed_targets_matches_logistic_regression(separation):
    y = np.repeat([1, 0], [40, 260])
    scores = np.random.default_rng(0).normal(size=300) + separation * y
    targets = np.where(y, 41 / 42, 1 / 262)
    # Each sample appears once in each class, weighted by its smoothed target.
    reference = LogisticRegression(alpha=1e-12, tol=1e-10, solver="newton-cholesky").fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], 300), np.r_[targets, 1 - targets]
    )
    expected = reference.coef_[0, 0], reference.intercept_[0]
    assert fit_sigmoid(scores, y) == pytest.approx(expected, abs=1e-5)


def test_fit_sigmoid_constant_scores_returns_base_rate():
    slope, offset = fit_sigmoid(np.full(1000, 0.1), np.arange(1000) < 200)
    assert slope == 0
    assert 1 / (1 + np.exp(-offset)) == pytest.approx(0.2, abs=0.002)
