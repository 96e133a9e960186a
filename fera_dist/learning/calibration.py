"""Calibration of SVM scores to probabilities."""

import numpy as np
from numpy.typing import ArrayLike

from fera_dist.errors import InputError
from fera_dist.learning.linear_algebra import compute_dot
from fera_dist.learning.svm import ConvergenceError
from fera_dist.learning.validation import validate_vector


def fit_sigmoid(scores: ArrayLike, y: ArrayLike) -> tuple[float, float]:
    """Return the slope and offset of Platt (1999) scaling.

    P(y > 0) is ``1 / (1 + exp(-(slope * score + offset)))``. `scores` and `y` are (n,), and the
    scores should be those of held-out samples. The targets are smoothed by a pseudocount of one
    per class, so the slope is finite when the classes are separable.

    >>> slope, offset = fit_sigmoid([0, 0, 2, 2], [-1, -1, 1, 1])
    >>> round(slope, 2), round(offset, 2)
    (1.1, -1.1)
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    scores = validate_vector(scores, "scores")
    is_positive = validate_vector(y, "y") > 0
    if len(scores) != len(is_positive):
        raise InputError(f"There are {len(scores)} scores for {len(is_positive)} labels.")
    positive_count = is_positive.sum()
    negative_count = (~is_positive).sum()
    targets = np.where(
        is_positive, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2)
    )
    prior_logit = np.log(targets.mean() / (1 - targets.mean()))
    if not np.ptp(scores):
        return 0.0, float(prior_logit)
    score_mean = scores.mean()
    score_std = scores.std()
    design_matrix = np.stack([(scores - score_mean) / score_std, np.ones(len(scores))])

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = compute_dot(design_matrix.T, parameters)
        loss = np.mean(np.logaddexp(0, logits) - targets * logits)
        gradient = compute_dot(design_matrix, expit(logits) - targets) / len(scores)
        return loss, gradient

    result = minimize(
        compute_loss_and_gradient,
        [0, prior_logit],
        jac=True,
        method="L-BFGS-B",
        options={"gtol": 1e-10, "ftol": 1e-15},
    )
    if abs(result.jac).max() > 1e-6:
        raise ConvergenceError(
            f"The sigmoid fit did not converge ({result.message}); check the scores."
        )
    slope = result.x[0] / score_std
    offset = result.x[1] - slope * score_mean
    return float(slope), float(offset)


def fit_softmax(scores: np.ndarray, classes: np.ndarray) -> float:
    """Return the slope that minimizes the cross-entropy of ``softmax(slope * scores)``.

    `scores` is (n, k) and `classes` has the (n,) class indices, both of held-out samples. The
    slope is non-negative, so the highest score keeps the highest probability. A pseudocount of one
    per class keeps it finite.

    >>> round(fit_softmax(np.eye(2).repeat(4, axis=0), np.repeat([0, 1], 4)), 2)
    2.2
    """
    from scipy.optimize import minimize_scalar
    from scipy.special import log_softmax

    sample_count, class_count = scores.shape
    targets = (sample_count * np.eye(class_count)[classes] + 1) / (sample_count + class_count)
    score_std = float(scores.std(axis=1).mean())
    if not score_std:
        return 0.0

    def compute_loss(standardized_slope: float) -> float:
        log_probabilities = log_softmax(standardized_slope / score_std * scores, axis=1)
        return float(-(targets * log_probabilities).sum() / sample_count)

    result = minimize_scalar(compute_loss, bounds=(0, 100), method="bounded")
    return float(result.x / score_std)
