"""Metrics computed from their textbook definitions, as independent answers."""

import numpy as np


def compute_icc_by_anova(y_true, y_pred):
    """Return ICC(3,1) of the raters `y_true` and `y_pred`, from a two-way ANOVA's mean squares."""
    ratings = np.c_[y_true, y_pred]
    between_variance = 2 * ratings.mean(1).var(ddof=1)
    residuals = ratings - ratings.mean(0) - ratings.mean(1, keepdims=True) + ratings.mean()
    error_variance = (residuals**2).sum() / (len(ratings) - 1)
    return (between_variance - error_variance) / (between_variance + error_variance)
