"""The training examples of one target: its coded samples, or the means of groups of them."""

import numpy as np
from scipy.sparse import csr_array

from fera_dist.training.kernel_candidates import FoldSamples


class TargetExamples:
    """The examples that the SVM of `target` is fitted on in `fold`.

    Attributes:
        sample_indices: The samples of `fold` in which the target is coded.
        sample_counts: (examples,) the number of those samples that each example averages.
        y: (examples,) the labels.
    """

    def __init__(self, fold: FoldSamples, target: int) -> None:
        self._fold = fold
        self.sample_indices = np.flatnonzero(~np.isnan(fold.labels[:, target]))
        _, self._starts, self.sample_counts = np.unique(
            fold.example_index[self.sample_indices], return_index=True, return_counts=True
        )
        self._first_samples = self.sample_indices[self._starts]
        self.y = fold.labels[self._first_samples, target].astype(float)

    def get_train_masks(self, fold_index: np.ndarray) -> dict[int, np.ndarray]:
        """Return the (examples,) training mask of each inner fold that trains on several classes.

        `fold_index` gives the inner fold that holds each sample out, or -1.
        """
        example_fold_index = fold_index[self._first_samples]
        train_masks = {}
        for inner_fold in np.unique(fold_index[fold_index >= 0]).tolist():
            train_mask = example_fold_index != inner_fold
            if len(np.unique(self.y[train_mask])) > 1:
                train_masks[inner_fold] = train_mask
        return train_masks

    def get_samples(self, example_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and the labels of the samples of the examples in `example_mask`."""
        sample_mask = example_mask.repeat(self.sample_counts)
        return self.sample_indices[sample_mask], self.y.repeat(self.sample_counts)[sample_mask]

    def reduce_kernel(self, matrix: np.ndarray) -> np.ndarray:
        """Return the kernel between examples, given the (n, n) `matrix` between all samples."""
        if len(self.y) < len(self.sample_indices):
            weights = (1 / self.sample_counts).repeat(self.sample_counts).astype(np.float32)
            row_pointers = np.r_[self._starts, len(self.sample_indices)]
            shape = (len(self.y), len(matrix))
            averaging_matrix = csr_array((weights, self.sample_indices, row_pointers), shape)
            mean_kernel = averaging_matrix @ (averaging_matrix @ matrix).T
            return (mean_kernel + mean_kernel.T) / 2
        if len(self.sample_indices) < len(matrix):
            return matrix.take(self.sample_indices, 0).take(self.sample_indices, 1)
        return matrix

    def expand_coefficients(self, dual_coef: np.ndarray) -> np.ndarray:
        """Return one coefficient for each sample of the experiment, given one for each example.

        The result applies to the uncentred kernel, even if `dual_coef` applies to a centred one.
        """
        fold_coef = np.zeros(len(self._fold.labels))
        fold_coef[self.sample_indices] = (dual_coef / self.sample_counts).repeat(self.sample_counts)
        if baselines := self._fold.baselines:
            fold_coef = baselines.absorb_centring(fold_coef)
        coef = np.zeros(len(self._fold.train_mask))
        coef[self._fold.train_mask] = fold_coef
        return coef
