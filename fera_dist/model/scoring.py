"""Score faces with many SVMs at once, for both cross-validation and prediction."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np

from fera_dist.features import Feature, Transform, extract_features
from fera_dist.kernels import (
    BaseOperation,
    BinTables,
    Kernel,
    PackedRows,
    compute_pairwise,
    compute_squared_norms,
    estimate_table_bytes,
    get_base_operation,
)
from fera_dist.model.svm import KernelSVM, KernelTerm
from fera_dist.tracks.face_batch import OK, FaceBatch

SCORE_VERSION = 1
MAX_TABLE_BYTES = 3 * 2**29
_SAMPLES_PER_LOOKUP = 400  # the training samples that cost as much as one lookup in `BinTables`
_TERMS_PER_LOOKUP = 16
# Above this fraction of support vectors, copying them costs more than it saves.
_MAX_SUPPORT_FRACTION = 0.9
_LINEAR_CHUNK_ROWS = 256  # training samples that are converted to float64 at once
_KERNEL_CHUNK_ROWS = 32  # so that the temporary arrays stay in the CPU cache

# One term of one SVM: the SVM's index, the SVM, and the index of the feature in its terms.
type TermReference = tuple[int, KernelSVM, int]
# A function from (n, columns) feature values to (n, terms) scores.
type TermScorer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class ScorerOptions:
    """What a scorer precomputes. By default it packs the training samples.

    Attributes:
        use_tables: Read intersection kernels from per-bin lookup tables if those are small enough.
            They take seconds to build, and then cost the same for any number of training samples.
        is_single_call: Do not pack the training samples.
        thread_count: With `is_single_call`, the threads among which the samples are divided.
    """

    use_tables: bool = False
    is_single_call: bool = False
    thread_count: int = 1


@dataclass(frozen=True, eq=False)
class TrainingFeatures:
    """The (n, columns) training `samples` of `feature`, after its fitted `transform`, if any."""

    feature: Feature
    transform: Transform
    samples: np.ndarray


@dataclass(frozen=True, eq=False)
class PaddedFaceBatch:
    """Faces to score, with the neighbouring frames that their temporal windows need.

    Attributes:
        faces: The faces to score and their neighbours.
        rows: The indices in `faces` of those to score.
        stride: The frames between successive elements of a temporal window.
        discontinuities: The frames of the clip at which its timestamps are discontinuous.
    """

    faces: FaceBatch
    rows: np.ndarray
    stride: int = 1
    discontinuities: Sequence[int] = ()

    @classmethod
    def from_frames(
        cls, faces: FaceBatch, frames: range, stride: int, discontinuities: Sequence[int]
    ) -> PaddedFaceBatch:
        """Return the batch that scores all of `faces` in `frames`."""
        start, stop = np.searchsorted(faces.table.frame, [frames.start, frames.stop])
        return cls(faces, np.arange(start, stop), stride, discontinuities)

    @property
    def is_usable(self) -> np.ndarray:
        """Whether each of `rows` has a face that can be scored."""
        return self.faces.table.status[self.rows] == OK

    def extract_features(self, feature: Feature) -> np.ndarray:
        """Return the values of `feature` for the usable rows, of which there must be some."""
        return extract_features(
            feature, self.faces, self.rows[self.is_usable], self.stride, self.discontinuities
        )


def _extract_batch_features(batches: Sequence[PaddedFaceBatch], feature: Feature) -> np.ndarray:
    arrays = [batch.extract_features(feature) for batch in batches if batch.is_usable.any()]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


class Scorer:
    """Scores faces with `svms`, each paired with the `TrainingFeatures` of its terms.

    SVMs that share a `TrainingFeatures` object share its kernel computation.
    """

    def __init__(
        self, svms: Sequence[tuple[KernelSVM, Sequence[TrainingFeatures]]], options: ScorerOptions
    ) -> None:
        self._svm_count = len(svms)
        terms_by_features: dict[TrainingFeatures, list[TermReference]] = {}
        for svm_index, (svm, training_features) in enumerate(svms):
            for feature_index, features in enumerate(training_features):
                if svm.terms[feature_index].gain and svm.coef.any():
                    reference = (svm_index, svm, feature_index)
                    terms_by_features.setdefault(features, []).append(reference)
        # `features.samples` is not retained, since a term scorer may hold its own packed copy.
        self._term_scorers = [
            (
                features.feature,
                features.transform,
                [svm_index for svm_index, _, _ in references],
                build_term_scorer(features, references, options),
            )
            for features, references in terms_by_features.items()
        ]

    def __call__(self, batches: Sequence[PaddedFaceBatch]) -> np.ndarray:
        """Return the (rows of all `batches`, SVMs) float32 scores, without intercepts.

        A row without a usable face is NaN.
        """
        is_usable = np.concatenate([batch.is_usable for batch in batches])
        scores = np.full((len(is_usable), self._svm_count), np.nan, np.float32)
        if not is_usable.any():
            return scores
        usable_scores = np.zeros((is_usable.sum(), self._svm_count))
        extracted: dict[Feature, np.ndarray] = {}
        for feature, transform, svm_indices, score_terms in self._term_scorers:
            if feature not in extracted:
                extracted[feature] = _extract_batch_features(batches, feature)
            usable_scores[:, svm_indices] += score_terms(
                feature.apply_transform(transform, extracted[feature])
            )
        scores[is_usable] = usable_scores
        return scores


def build_term_scorer(
    training_features: TrainingFeatures, references: Sequence[TermReference], options: ScorerOptions
) -> TermScorer:
    """Return the function that evaluates the terms `references`, all on `training_features`."""
    terms = [svm.terms[feature_index] for _, svm, feature_index in references]
    coef = np.stack([svm.coef * svm.terms[index].gain for _, svm, index in references], 1)
    samples = training_features.samples
    support_indices = np.flatnonzero(coef.any(1))
    if len(support_indices) < _MAX_SUPPORT_FRACTION * len(samples):
        samples = samples[support_indices]
        coef = coef[support_indices]

    kernel_name = training_features.feature.kernel
    if kernel_name == "linear":
        return _build_linear_scorer(samples, coef, terms)
    if (
        options.use_tables
        and kernel_name == "intersection"
        and samples.dtype == np.uint16
        and len(samples) > _SAMPLES_PER_LOOKUP * ceil(len(terms) / _TERMS_PER_LOOKUP)
        and estimate_table_bytes(samples, len(terms)) <= MAX_TABLE_BYTES
    ):
        return BinTables(samples, coef).compute_scores
    return _build_kernel_scorer(samples, coef, terms, options)


def _build_linear_scorer(
    samples: np.ndarray, coef: np.ndarray, terms: Sequence[KernelTerm]
) -> TermScorer:
    """Return a scorer with the primal weights of `terms`, whose `coef` is (samples, terms)."""
    primal_weights = np.zeros((len(terms), samples.shape[1]))
    for start in range(0, len(samples), _LINEAR_CHUNK_ROWS):
        chunk = slice(start, start + _LINEAR_CHUNK_ROWS)
        primal_weights += coef[chunk].T @ samples[chunk].astype(float)
    for term_weights, term in zip(primal_weights, terms, strict=True):
        if term.columns is not None:
            term_weights *= term.columns
    return PackedRows(primal_weights, "dot").compute_pairwise


def _build_kernel_scorer(
    samples: np.ndarray, coef: np.ndarray, terms: Sequence[KernelTerm], options: ScorerOptions
) -> TermScorer:
    """Return a scorer that evaluates each distinct kernel of `terms` against `samples`."""
    kernel_name = terms[0].kernel.name
    operation = get_base_operation(kernel_name)
    needs_norms = kernel_name == "rbf"
    compute_base_values = (
        partial(_compute_pairwise_in_threads, samples, operation, options.thread_count)
        if options.is_single_call
        else PackedRows(samples, operation).compute_pairwise
    )
    sample_norms = compute_squared_norms(samples) if needs_norms else np.empty(0)
    indices_by_kernel: dict[Kernel, list[int]] = {}
    for term_index, term in enumerate(terms):
        indices_by_kernel.setdefault(term.kernel, []).append(term_index)
    groups = [(kernel, indices, coef[:, indices]) for kernel, indices in indices_by_kernel.items()]

    def score_terms(values: np.ndarray) -> np.ndarray:
        base_values = compute_base_values(values)
        norms = compute_squared_norms(values) if needs_norms else np.empty(len(values))
        scores = np.empty((len(values), len(terms)))
        for start in range(0, len(values), _KERNEL_CHUNK_ROWS):
            chunk = slice(start, start + _KERNEL_CHUNK_ROWS)
            for kernel, term_indices, group_coef in groups:
                kernel_values = kernel.evaluate(base_values[chunk], norms[chunk], sample_norms)
                scores[chunk, term_indices] = kernel_values @ group_coef
        return scores

    return score_terms


def _compute_pairwise_in_threads(
    samples: np.ndarray, operation: BaseOperation, thread_count: int, values: np.ndarray
) -> np.ndarray:
    """Return the (values, samples) result of `operation`, using `thread_count` threads."""
    compute_block = partial(compute_pairwise, values, base=operation)
    with ThreadPoolExecutor(thread_count) as pool:
        return np.hstack(list(pool.map(compute_block, np.array_split(samples, thread_count))))
