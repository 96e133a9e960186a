"""Principal component analysis (PCA) of shapes, textures and meshes."""

from dataclasses import dataclass

import numpy as np

from fera_dist.errors import InputError

# The scatter matrix squares the data, so eigenvalues below this fraction of the largest are
# rounding noise.
_RELATIVE_EIGENVALUE_TOLERANCE = 1e-10
# Bounds the rounding error of centring, as a fraction of the largest absolute value.
_RELATIVE_CENTRING_ERROR = 1e-13


@dataclass(frozen=True, eq=False)
class Pca:
    """A fitted PCA: `mean` (d,), orthonormal `components` (k, d) and standard `deviations` (k,)."""

    mean: np.ndarray
    components: np.ndarray
    deviations: np.ndarray

    def project_samples(self, X: np.ndarray) -> np.ndarray:
        """Return the (..., k) coordinates of `X` (..., d). Divide by `deviations` to whiten."""
        return (X - self.mean) @ self.components.T


def fit_pca(X: np.ndarray, *, variance: float | None = None, count: int | None = None) -> Pca:
    """Compute the leading principal components of the samples `X` (n, d), in float64.

    The result has the fewest components that explain the fraction `variance` of the total variance,
    and at most `count` components. Directions of zero variance are excluded, so identical samples
    give no components. Each component's largest entry is positive. Deviations divide by n - 1.

    >>> pca = fit_pca(np.array([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0]]))
    >>> pca.components, pca.deviations
    (array([[0.6, 0.8]]), array([5.]))
    """
    centred = np.array(X, np.float64)
    if centred.ndim != 2 or centred.size == 0 or not np.isfinite(centred).all():
        raise InputError(
            f"PCA needs a finite 2D array with at least one sample; got shape {centred.shape}"
            " or missing values. Remove the samples without a face."
        )
    sample_count, feature_count = centred.shape
    absolute_tolerance = centred.size * (_RELATIVE_CENTRING_ERROR * np.abs(centred).max()) ** 2
    mean = centred.mean(axis=0)
    centred -= mean

    # Decompose the smaller of the Gram and scatter matrices; their nonzero eigenvalues are equal.
    use_gram_matrix = feature_count > sample_count
    matrix = centred @ centred.T if use_gram_matrix else centred.T @ centred
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    eigenvalues = eigenvalues[::-1]
    eigenvectors = eigenvectors[:, ::-1]

    tolerance = max(_RELATIVE_EIGENVALUE_TOLERANCE * eigenvalues[0], absolute_tolerance)
    eigenvalues = eigenvalues[eigenvalues > tolerance]
    if variance is not None:
        last_index = np.searchsorted(np.cumsum(eigenvalues), variance * eigenvalues.sum())
        eigenvalues = eigenvalues[: last_index + 1]
    eigenvalues = eigenvalues[:count]

    components = eigenvectors[:, : len(eigenvalues)].T.copy()
    if use_gram_matrix:
        components = components @ centred / np.sqrt(eigenvalues)[:, None]
    largest_indices = np.abs(components).argmax(axis=1)[:, None]
    signs = np.sign(np.take_along_axis(components, largest_indices, axis=1))
    deviations = np.sqrt(eigenvalues / max(sample_count - 1, 1))
    return Pca(mean, components * signs, deviations)
