"""Similarity transforms and Procrustes alignment of shapes in two or three dimensions.

A shape is a (p, d) array of points. A transform is a (d, d + 1) matrix: the linear map, then the
translation. Sums avoid BLAS, whose rounding depends on the batch size.
"""

import numpy as np

from fera_dist.errors import InputError

_MAX_ITERATIONS = 100
_CONVERGENCE_TOLERANCE = 1e-9
# Unit-size shapes whose unaligned mean stays below this value have no mean orientation.
_MIN_UNALIGNED_MEAN = 1e-6


def transform_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Apply `transform` (..., d, d + 1) to `points` (..., p, d).

    >>> transform_points(np.array([[1.0, 2.0]]), np.array([[2, 0, 10], [0, 2, 0]])).tolist()
    [[12.0, 4.0]]
    """
    transformed = transform[..., None, :, -1]
    for axis in range(points.shape[-1]):
        transformed = transformed + points[..., axis, None] * transform[..., None, :, axis]
    return transformed


def invert_affine(transform: np.ndarray) -> np.ndarray:
    """Return the inverse of one (2, 3) affine `transform`.

    >>> invert_affine(np.array([[2, 0, 10], [0, 2, 4]]))[:, 2].tolist()
    [-5.0, -2.0]
    """
    (xx, xy, x_shift), (yx, yy, y_shift) = transform.tolist()
    determinant = xx * yy - xy * yx
    if determinant == 0:
        raise InputError(
            f"The transform {transform.tolist()} is singular: it maps the image to a line."
        )
    scaled_inverse = [
        [yy, -xy, xy * y_shift - yy * x_shift],
        [-yx, xx, yx * x_shift - xx * y_shift],
    ]
    return np.array(scaled_inverse) / determinant


def fit_similarity(shapes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Fit the scaling, rotation and translation that map each of `shapes` onto `reference`.

    `shapes` is (..., p, d), and `reference` is (p, d) or holds one reference per shape. Returns the
    (..., d, d + 1) float64 least-squares transforms without reflection (Umeyama 1991). The
    transform is NaN for a shape that contains NaN or whose points all coincide.

    >>> triangle = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    >>> np.allclose(fit_similarity(triangle, 2 * triangle + 5), [[2, 0, 5], [0, 2, 5]])
    True
    """
    if reference.ndim < 2 or reference.shape not in (shapes.shape[-2:], shapes.shape):
        raise InputError(
            f"Cannot fit shapes {shapes.shape} to a reference {reference.shape}; "
            "both must end in the same (points, dimensions)."
        )
    source, source_centroid = _centre_coordinates(shapes)
    target, target_centroid = _centre_coordinates(reference)
    source_sum_of_squares = (source * source).sum(axis=-1).sum(axis=-1)
    target_axes = np.moveaxis(target, -2, 0)[..., None, :]
    covariance = np.stack([(source * axis).sum(axis=-1) for axis in target_axes], axis=-2)
    with np.errstate(invalid="ignore"):
        linear = _compute_scaled_rotation(covariance) / source_sum_of_squares[..., None, None]
    translation = target_centroid - (linear * source_centroid[..., None, :]).sum(axis=-1)
    return np.concatenate([linear, translation[..., None]], axis=-1)


def _centre_coordinates(shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `shapes` (..., p, d) centred and transposed to (..., d, p), and their centroids."""
    coordinates = np.array(np.swapaxes(shapes, -1, -2), float, order="C")
    centroids = coordinates.mean(axis=-1)
    coordinates -= centroids[..., None]
    return coordinates, centroids


def _compute_scaled_rotation(covariance: np.ndarray) -> np.ndarray:
    """Return the rotation R that maximizes ``sum(R * covariance)``, multiplied by that sum."""
    if covariance.shape[-1] == 2:
        # The closed form needs no LAPACK, so registration is identical on every CPU.
        return covariance + covariance[..., ::-1, ::-1] * [[1, -1], [-1, 1]]
    u, _, vt = np.linalg.svd(np.nan_to_num(covariance))
    u[..., -1] *= np.sign(np.linalg.det(u) * np.linalg.det(vt))[..., None]
    rotation = (u[..., None] * vt[..., None, :, :]).sum(axis=-2)
    scale = (rotation * covariance).sum(axis=-1).sum(axis=-1)
    return rotation * scale[..., None, None]


def align_shapes(shapes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Align each of `shapes` (n, p, d) to `reference` (p, d), independently of the other shapes.

    >>> triangle = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    >>> np.allclose(align_shapes(3 * triangle[None] - 7, triangle), triangle)
    True
    """
    return transform_points(shapes, fit_similarity(shapes, reference))


def compute_mean_shape(shapes: np.ndarray) -> np.ndarray:
    """Compute the generalized Procrustes mean (Gower 1975) of `shapes` (n, p, d).

    The mean is centred, has a sum of squares of 1, and has the mean orientation of the shapes.

    >>> line = np.array([[0.0, 0.0], [2.0, 0.0]])
    >>> compute_mean_shape(np.stack([line, 5 * line + 1]))[:, 0].round(3).tolist()
    [-0.707, 0.707]
    """
    if shapes.ndim != 3 or not len(shapes) or not np.isfinite(shapes).all():
        raise InputError(
            f"Cannot average shapes {shapes.shape}; pass a finite (n, points, dimensions) array "
            "with n at least 1."
        )
    mean = _normalize_shapes(shapes[0])
    for _ in range(_MAX_ITERATIONS):
        previous_mean = mean
        mean = _normalize_shapes(align_shapes(shapes, previous_mean).mean(axis=0))
        if np.abs(mean - previous_mean).max() < _CONVERGENCE_TOLERANCE:
            break
    unaligned_mean = _normalize_shapes(shapes).mean(axis=0)
    if np.abs(unaligned_mean).max() > _MIN_UNALIGNED_MEAN:
        return _normalize_shapes(align_shapes(mean, unaligned_mean))
    return mean


def _normalize_shapes(shapes: np.ndarray) -> np.ndarray:
    """Centre each of `shapes` (..., p, d) and scale it to a sum of squares of 1."""
    centred = shapes - shapes.mean(axis=-2, keepdims=True, dtype=float)
    norms = np.sqrt((centred * centred).sum(axis=(-2, -1), keepdims=True))
    if not norms.all():
        raise InputError("Cannot average a shape whose points all coincide; remove that shape.")
    return centred / norms
