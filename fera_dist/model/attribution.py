"""Decompose a model's scores into additive contributions.

The intersection and linear kernels are sums over columns, so a histogram feature's term decomposes
exactly by plane, filter and block. Any other term is a single contribution.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array

from fera_dist.errors import InputError
from fera_dist.features import Histogram
from fera_dist.model.baseline import SubjectBaselines
from fera_dist.model.scoring import ScorerOptions, TrainingFeatures, build_term_scorer
from fera_dist.model.serialization import Model
from fera_dist.model.svm import KernelSVM

_CHUNK_COLUMNS = 64  # so that their counts stay in the CPU cache
_CHUNK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Attribution:
    """The contributions to the scores of some targets.

    Attributes:
        features: For each feature, (targets, planes, filters, block rows, block columns) if its
            term decomposes, and otherwise (targets,).
        constant: (targets,) the mean score of the training samples, when one face is explained.
    """

    features: list[np.ndarray]
    constant: np.ndarray | None = None

    @property
    def totals(self) -> np.ndarray:
        """The (features, targets) sums of the contributions."""
        return np.array([array.reshape(len(array), -1).sum(1) for array in self.features])


def attribute_frame(
    model: Model, feature_values: Sequence[np.ndarray], targets: Sequence[int]
) -> Attribution:
    """Return one face's contributions to `targets`, minus their means over the training samples.

    `feature_values` has each feature's values as extracted: a row for the face, then one for each
    reference frame if `model` has a baseline. The contributions and the constant add up to the
    unsmoothed score.
    """
    is_labelled = ~np.isnan(_get_training_labels(model)[:, targets])
    sample_count = len(is_labelled)
    reference_count = len(feature_values[0]) - 1
    # Sum 0 is the mean of the training samples. Sum 1 is the face minus its baseline.
    weights = np.zeros((sample_count + 1 + reference_count, 2, len(targets)))
    weights[:sample_count, 0] = _absorb_baselines(model, is_labelled / is_labelled.sum(0))
    weights[sample_count, 1] = 1
    weights[sample_count + 1 :, 1] = -1 / max(reference_count, 1)
    extra_samples = [
        features.feature.apply_transform(features.transform, values)
        for features, values in zip(model.components.training_features, feature_values, strict=True)
    ]
    term_sums = _sum_weighted_terms(model, targets, extra_samples, weights)
    training_means = Attribution([mean for mean, _ in term_sums])
    constant = model.intercepts[list(targets)] + training_means.totals.sum(0)
    return Attribution([face_term - mean for mean, face_term in term_sums], constant)


def attribute_detector(model: Model, targets: Sequence[int]) -> Attribution:
    """Return the mean contributions of the positive training samples minus those of the negatives.

    For intensity, the negatives of each of `targets` are the samples at its lowest level, which is
    normally 0.
    """
    labels = _get_training_labels(model)[:, targets]
    min_labels = np.nanmin(labels, 0)
    is_positive = labels > min_labels
    is_negative = labels == min_labels
    contrast = is_positive / is_positive.sum(0) - is_negative / is_negative.sum(0)
    weights = _absorb_baselines(model, contrast)[:, None]
    extra_samples = [features.samples[:0] for features in model.components.training_features]
    term_sums = _sum_weighted_terms(model, targets, extra_samples, weights)
    return Attribution([sums[0] for sums in term_sums])


def _get_training_labels(model: Model) -> np.ndarray:
    """Return the (samples, targets) labels of `model`, if it has all that attribution needs."""
    required_names = ["labels"]
    if model.metadata.baseline != "none":
        required_names += ["person", "reference"]
    for name in required_names:
        array = model.arrays.get(name)
        if array is None or len(array) != len(model.components.training_features[0].samples):
            raise InputError(
                f"{model.directory} lacks the {name} array of its training samples, which an "
                "explanation needs; run its experiment again."
            )
    return model.arrays["labels"]


def _absorb_baselines(model: Model, weights: np.ndarray) -> np.ndarray:
    """Convert (samples, targets) `weights` on baseline-centred samples to uncentred samples."""
    if model.metadata.baseline == "none":
        return weights
    baselines = SubjectBaselines(model.arrays["person"], model.arrays["reference"])
    return np.stack([baselines.absorb_centring(column) for column in weights.T], 1)


def _sum_weighted_terms(
    model: Model, targets: Sequence[int], extra_samples: Sequence[np.ndarray], weights: np.ndarray
) -> list[np.ndarray]:
    """Return (sums, targets, ...) weighted sums of each feature's term.

    `weights` is (rows, sums, targets). Its rows are the training samples, followed by the feature's
    `extra_samples`.
    """
    svms = [model.components.svms[target] for target in targets]
    features_and_extra = zip(model.components.training_features, extra_samples, strict=True)
    term_sums = []
    for feature_index, (features, extra) in enumerate(features_and_extra):
        feature = features.feature
        if isinstance(feature, Histogram) and feature.kernel in ("intersection", "linear"):
            column_sums = _sum_term_by_column(features, svms, feature_index, extra, weights)
            bin_sums = column_sums.reshape(*column_sums.shape[:2], *feature.descriptor.axes)
            term_sums.append(bin_sums.sum(-1))
            continue
        references = [(svm_index, svm, feature_index) for svm_index, svm in enumerate(svms)]
        score_terms = build_term_scorer(features, references, ScorerOptions())
        scores = [
            score_terms(samples[start : start + _CHUNK_ROWS])
            for samples in (features.samples, extra)
            for start in range(0, len(samples), _CHUNK_ROWS)
        ]
        term_sums.append(np.einsum("it,ist->st", np.concatenate(scores), weights))
    return term_sums


def _sum_term_by_column(
    features: TrainingFeatures,
    svms: Sequence[KernelSVM],
    feature_index: int,
    extra_samples: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the (sums, targets, columns) weighted sums of an intersection or linear term."""
    sample_count, column_count = features.samples.shape
    coef = np.zeros((len(weights), 1, len(svms)))
    coef[:sample_count, 0] = np.stack([svm.coef * svm.terms[feature_index].gain for svm in svms], 1)
    coef_and_weights = np.hstack([coef, weights])
    sum_pairs = sum_minima if features.feature.kernel == "intersection" else _sum_products
    column_sums = np.zeros((column_count, *weights.shape[1:]))

    def fill_chunk(start: int) -> None:
        chunk = slice(start, start + _CHUNK_COLUMNS)
        values = np.concatenate([features.samples[:, chunk], extra_samples[:, chunk]])
        column_sums[chunk] = sum_pairs(values, coef_and_weights)

    if coef.any():
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(fill_chunk, range(0, column_count, _CHUNK_COLUMNS)))
    for svm_index, svm in enumerate(svms):
        column_mask = svm.terms[feature_index].columns
        if column_mask is not None:
            column_sums[~column_mask, :, svm_index] = 0
    return np.moveaxis(column_sums, 0, -1)


def _sum_products(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the sums of `sum_minima`, with the product of two `values` for their minimum."""
    weighted_sums = np.tensordot(values.T.astype(float), weights, 1)
    return weighted_sums[:, :1] * weighted_sums[:, 1:]


def sum_minima(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return `sum_ij weights[i, 0, t] * weights[j, 1 + s, t] * min(values[i, k], values[j, k])`.

    `values` is (n, k) and non-negative, `weights` is (n, 1 + s, t), and the result is (k, s, t).
    A minimum is the sum of the increments between a column's sorted levels, up to the lower value.
    So each increment is multiplied by the two total weights of the values at or above its level.

    >>> sum_minima(np.array([[2], [5]]), np.ones((2, 2, 1))).item()  # 2 + 2 + 2 + 5
    11.0
    """
    row_count, column_count = values.shape
    levels, column_starts, level_index = _quantize_columns(values)
    increments = np.diff(levels, prepend=0).astype(float)
    increments[column_starts] = levels[column_starts]

    pointers = np.arange(row_count + 1, dtype=np.int32) * column_count
    indicator = csc_array(
        (np.ones(level_index.size), level_index.ravel(), pointers), (len(levels), row_count)
    )
    level_weights = indicator @ weights.reshape(row_count, -1)
    # Subtracting the total restarts the reverse cumulative sum at the top of each column.
    level_weights[column_starts[1:] - 1] -= weights.sum(0).ravel()
    tail_weights = level_weights[::-1].cumsum(0)[::-1].reshape(len(levels), *weights.shape[1:])
    products = increments[:, None, None] * tail_weights[:, :1] * tail_weights[:, 1:]
    return np.add.reduceat(products, column_starts)


def _quantize_columns(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the concatenated ascending levels of the columns of the (n, k) `values`.

    The second result is the (k,) index of each column's first level, and the third is the (n, k)
    index of each value's level. Small unsigned integers are their own levels, which saves a sort.
    """
    row_count, column_count = values.shape
    level_counts = values.max(0).astype(int) + 1 if values.dtype.kind == "u" else None
    if level_counts is not None and level_counts.sum() <= values.size:
        column_starts = np.cumsum(level_counts) - level_counts
        level_index = values.astype(np.int32)
        levels = np.arange(level_counts.sum()) - np.repeat(column_starts, level_counts)
    else:
        column_starts = np.arange(column_count) * row_count
        order = np.argsort(values.T)
        level_index = np.empty(values.shape, np.int32)
        np.put_along_axis(level_index.T, order, np.arange(row_count, dtype=np.int32), 1)
        levels = np.take_along_axis(values.T, order, 1).ravel().astype(float)
    level_index += column_starts
    return levels, column_starts, level_index
