"""95% confidence intervals from a jackknife over subjects, whose frames are not independent.

benchmarks/intervals.py measures their coverage, and docs/studies.md describes the method.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, expit, logit, stdtrit

INTERVAL_METHOD = "jackknife"
TAIL_PROBABILITY = 0.025
MAX_INFLATION = 0.15
_MIN_STANDARD_ERROR = 1e-9  # smaller values are rounding errors


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric's value, with what is needed for its interval and for paired differences.

    Attributes:
        value: The metric of all subjects, or NaN if it is undefined.
        deviations: (subjects,) the value without each subject, minus `value`.
        effective_subjects: Kish's effective number of the subjects that support the metric.
        trial_count: The number of samples in a proportion's denominator, or infinity.
        limits: The minimum and the maximum that the metric can have.
        no_interval_reason: Why the subjects do not support an interval, or None if they do.
        candidate_count: The number of values of which `value` is the maximum.
        margins: The uncertainty below and above `value` that `deviations` do not show.
    """

    value: float
    deviations: np.ndarray
    effective_subjects: float
    trial_count: float
    limits: tuple[float, float]
    no_interval_reason: str | None = None
    candidate_count: int = 1
    margins: tuple[float, float] = (0.0, 0.0)


class Interval(NamedTuple):
    """A value with its confidence limits. These are NaN if there is a reason, or no value."""

    value: float
    low: float = np.nan
    high: float = np.nan
    no_interval_reason: str | None = None


def average_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the unweighted mean of those `estimates` whose value is defined.

    An estimate without an interval may be anywhere within its limits, which widens the margins.
    """
    defined = [estimate for estimate in estimates if not np.isnan(estimate.value)]
    if len(defined) < 2:
        return (defined or estimates)[0]
    supported = [estimate for estimate in defined if not estimate.no_interval_reason]
    unsupported = [estimate for estimate in defined if estimate.no_interval_reason]
    limits = defined[0].limits
    margins = [abs(np.subtract(limits, estimate.value)) for estimate in unsupported]
    margins += [np.array(estimate.margins) for estimate in supported]
    zeros = np.zeros_like(defined[0].deviations)
    deviations = sum((estimate.deviations for estimate in supported), zeros)
    subject_counts = [estimate.effective_subjects for estimate in supported or defined]
    return Estimate(
        value=float(np.mean([estimate.value for estimate in defined])),
        deviations=deviations / len(defined),
        effective_subjects=float(np.mean(subject_counts)),
        trial_count=sum(estimate.trial_count for estimate in defined),
        limits=limits,
        no_interval_reason=None if supported else unsupported[0].no_interval_reason,
        margins=tuple(np.linalg.norm(margins, axis=0) / len(defined)),
    )


def compute_interval(estimate: Estimate) -> Interval:
    """Return the 95% interval of `estimate`: Student's t on the logit scale."""
    if np.isnan(estimate.value):
        return Interval(np.nan)
    if estimate.no_interval_reason:
        return Interval(estimate.value, no_interval_reason=estimate.no_interval_reason)
    minimum, maximum = estimate.limits
    span = maximum - minimum
    proportion = min(max((estimate.value - minimum) / span, 0.0), 1.0)
    tail = TAIL_PROBABILITY / estimate.candidate_count
    subject_count = estimate.effective_subjects
    half_width = _compute_half_width(estimate.deviations / span, subject_count, tail)
    if half_width and 0 < proportion < 1:
        logit_half_width = half_width / (proportion * (1 - proportion))
        low, high = expit(logit(proportion) + np.array([-logit_half_width, logit_half_width]))
        # The logit overstates the uncertainty near a limit. Half the subjects allows for F1, whose
        # variance is up to twice that of a proportion.
        widest = compute_binomial_interval(proportion, subject_count / 2, tail)
        narrowest = compute_binomial_interval(proportion, estimate.trial_count, tail)
        low = min(max(low, widest[0]), narrowest[0])
        high = max(min(high, widest[1]), narrowest[1])
    else:
        low, high = compute_binomial_interval(proportion, subject_count, tail)
    distances = span * np.array([proportion - low, high - proportion])
    return _make_interval(estimate.value, np.hypot(distances, estimate.margins), estimate.limits)


def compute_difference_interval(first: Estimate, second: Estimate) -> Interval:
    """Return the 95% interval of `second` minus `first`, both measured on the same subjects."""
    difference = second.value - first.value
    if np.isnan(difference):
        return Interval(np.nan)
    if reason := first.no_interval_reason or second.no_interval_reason:
        return Interval(difference, no_interval_reason=reason)
    span = first.limits[1] - first.limits[0]
    subject_count = min(first.effective_subjects, second.effective_subjects)
    deviations = second.deviations - first.deviations
    half_width = _compute_half_width(deviations, subject_count, TAIL_PROBABILITY)
    if not half_width:  # bound the fraction of unseen subjects whose difference is not this one
        half_width = span * compute_binomial_interval(0, subject_count)[1]
    half_width += 1 / min(first.trial_count, second.trial_count)  # a continuity correction
    margins = np.hypot(second.margins, first.margins[::-1])
    return _make_interval(difference, np.hypot(half_width, margins), (-span, span))


def compute_binomial_interval(
    proportion: float, trial_count: float, tail: float = TAIL_PROBABILITY
) -> tuple[float, float]:
    """Return the Clopper-Pearson interval. `trial_count` need not be an integer.

    >>> [round(limit, 3) for limit in compute_binomial_interval(1.0, 10)]
    [0.692, 1.0]
    """
    if np.isinf(trial_count):
        return proportion, proportion
    successes = proportion * trial_count
    failures = trial_count - successes
    low = betaincinv(successes, failures + 1, tail) if successes > 0 else 0.0
    high = betaincinv(successes + 1, failures, 1 - tail) if failures > 0 else 1.0
    return float(low), float(high)


def _compute_half_width(deviations: np.ndarray, effective_subjects: float, tail: float) -> float:
    """Return Student's t times the jackknife standard error, or 0 if `deviations` do not vary.

    `tail` is the probability beyond each limit, and `effective_subjects` bounds the degrees of
    freedom.
    """
    count = len(deviations)
    squares = (deviations - deviations.mean(dtype=float)) ** 2
    standard_error = np.sqrt(squares.sum() * (count - 1) / count)
    if standard_error < _MIN_STANDARD_ERROR:
        return 0.0
    # Satterthwaite's degrees of freedom: 2 if one subject causes all of the variance.
    inverse_freedom = count * squares.var() / (2 * squares.sum() ** 2)
    degrees_of_freedom = 1 / max(inverse_freedom, 1 / max(effective_subjects - 1, 1))
    # Skewed subjects lower the coverage of Student's t by a term that shrinks with their number.
    inflation = 1 + min(MAX_INFLATION, effective_subjects**-0.5)
    return float(stdtrit(degrees_of_freedom, 1 - tail) * inflation * standard_error)


def _make_interval(value: float, distances: np.ndarray, limits: tuple[float, float]) -> Interval:
    """Return the interval that extends `distances` below and above `value`, within `limits`."""
    low = max(value - distances[0], limits[0])
    high = min(value + distances[1], limits[1])
    return Interval(value, float(low), float(high))
