"""One fold's training samples, and each feature's candidate kernels on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from fera_dist.config.experiment import SearchConfig
from fera_dist.features import Feature
from fera_dist.kernels import Kernel, compute_pairwise
from fera_dist.learning import compute_f_scores
from fera_dist.model.baseline import SubjectBaselines

SELECTION_STEPS = 20  # of 5% each
_CHUNK_ROWS = 32  # of a kernel matrix, so that the temporary arrays stay in the CPU cache

# The name of each attribute of `FoldSamples` in store format 1.
_STORED_NAMES = {
    "train_mask": "seen",
    "labels": "labels",
    "inner_fold_index": "inner",
    "selection_fold_index": "stops",
    "subject_index": "person",
    "is_reference": "reference",
    "example_index": "example",
}


@dataclass(frozen=True, eq=False)
class FoldSamples:
    """The training samples that one fold may see.

    Attributes:
        train_mask: A mask over all samples of the experiment. It selects the n of this fold.
        labels: (n, targets) NaN where not coded, and for samples that are only references.
        inner_fold_index: (n,) the inner fold that holds the sample out, or -1.
        selection_fold_index: (n,) the same for the folds that end feature selection.
        subject_index: (n,) the subject whose baseline applies.
        is_reference: (n,) all False without a baseline.
        example_index: (n,) ascending. Samples with one index are averaged into one example.
    """

    train_mask: np.ndarray
    labels: np.ndarray
    inner_fold_index: np.ndarray
    selection_fold_index: np.ndarray
    subject_index: np.ndarray
    is_reference: np.ndarray
    example_index: np.ndarray

    @property
    def baselines(self) -> SubjectBaselines | None:
        """The baseline of each subject, or None if the experiment has no baseline."""
        if not self.is_reference.any():
            return None
        return SubjectBaselines(self.subject_index, self.is_reference)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the attributes under their stored names."""
        return {stored: getattr(self, name) for name, stored in _STORED_NAMES.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Return the samples that `to_arrays` gave `arrays` for."""
        return cls(**{name: arrays[stored] for name, stored in _STORED_NAMES.items()})


@dataclass(frozen=True, eq=False)
class KernelCandidate:
    """One candidate kernel of a feature, on the n samples of a fold.

    Attributes:
        kernel: The kernel function.
        matrix: (n, n) float32 values, centred if there is a baseline.
        setting: The name and value of the hyperparameter that distinguishes the candidate.
        columns: The mask of the selected feature columns, or None for all.
        optional: Whether the search may drop the feature.
    """

    kernel: Kernel
    matrix: np.ndarray
    setting: dict[str, float]
    columns: np.ndarray | None = None
    optional: bool = False


def build_kernel_candidates(
    feature: Feature, base_gram_matrix: np.ndarray, fold: FoldSamples, search_config: SearchConfig
) -> list[KernelCandidate]:
    """Return the candidate kernels of `feature`, with the middle hyperparameter value first.

    `base_gram_matrix` is the (n, n) result of the kernel's base operation on the samples of `fold`.
    An RBF's gamma is 1 / (width x the mean squared distance between the samples). A polynomial's
    is 1 / their mean squared norm.
    """
    squared_norms = base_gram_matrix.diagonal()
    options: list[tuple[Kernel, dict[str, float]]]
    if feature.kernel == "rbf":
        mean_squared_distance = float(2 * (squared_norms.mean() - base_gram_matrix.mean())) or 1.0
        options = [
            (Kernel("rbf", 1 / (width * mean_squared_distance)), {"width": width})
            for width in search_config.widths
        ]
    elif feature.kernel == "polynomial":
        gamma = 1 / (float(squared_norms.mean()) or 1.0)
        options = [
            (Kernel("polynomial", gamma, degree), {"degree": degree})
            for degree in search_config.degrees
        ]
    else:
        options = [(Kernel(feature.kernel), {})]
    options.insert(0, options.pop(len(options) // 2))
    candidates = []
    for kernel, setting in options:
        matrix = _compute_kernel_matrix(kernel, base_gram_matrix, fold)
        candidates.append(KernelCandidate(kernel, matrix, setting, optional=feature.optional))
    return candidates


def _compute_kernel_matrix(
    kernel: Kernel, base_gram_matrix: np.ndarray, fold: FoldSamples
) -> np.ndarray:
    """Return the (n, n) float32 values of `kernel`, centred on the baselines of `fold`."""
    squared_norms = base_gram_matrix.diagonal().copy()

    def evaluate_rows(rows: slice | np.ndarray) -> np.ndarray:
        return kernel.evaluate(base_gram_matrix[rows], squared_norms[rows], squared_norms)

    matrix = np.empty(base_gram_matrix.shape, np.float32)
    baselines = fold.baselines
    compute_rows = baselines.centre_kernel(evaluate_rows) if baselines else evaluate_rows
    for start in range(0, len(matrix), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        matrix[chunk] = compute_rows(chunk)
    return matrix


@dataclass(frozen=True, eq=False)
class FeatureSelection:
    """Linear kernels on the columns with the highest F-scores (Chen and Lin's selection).

    `samples` are the (n, columns) feature values of the samples of `fold`.
    """

    samples: np.ndarray
    fold: FoldSamples

    def build_candidate(
        self, step: int, train_indices: np.ndarray, y: np.ndarray
    ) -> KernelCandidate:
        """Return the kernel on the best `(step + 1) / SELECTION_STEPS` of the columns.

        The columns are ranked on the samples `train_indices`, whose labels `y` are -1 or 1.
        """
        fraction = (step + 1) / SELECTION_STEPS
        ranking = np.argsort(-compute_f_scores(self.samples[train_indices], y), kind="stable")
        selected_count = max(1, round(fraction * len(ranking)))
        column_mask = np.zeros(len(ranking), bool)
        column_mask[ranking[:selected_count]] = True
        base_gram_matrix = compute_pairwise(self.samples.compress(column_mask, 1), None, "dot")
        kernel = Kernel("linear")
        matrix = _compute_kernel_matrix(kernel, base_gram_matrix, self.fold)
        return KernelCandidate(kernel, matrix, {"selected": fraction}, column_mask)


KernelSource = list[KernelCandidate] | FeatureSelection
