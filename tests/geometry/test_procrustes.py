import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import special_ortho_group

from fera_dist.errors import InputError
from fera_dist.geometry import align_shapes, compute_mean_shape, fit_similarity


def generate_shapes(reference, shape_count, noise):
    """Return noisy copies of `reference`, each randomly rotated, scaled and translated."""
    rng = np.random.default_rng(1)
    dimension_count = reference.shape[1]
    rotations = special_ortho_group.rvs(dimension_count, shape_count, random_state=rng)
    shapes = (reference + noise * rng.normal(size=(shape_count, *reference.shape))) @ rotations
    scales = rng.uniform(1, 90, (shape_count, 1, 1))
    translations = rng.normal(0, 99, (shape_count, 1, dimension_count))
    return shapes * scales + translations


@pytest.fixture(params=[2, 3])
def reference_shape(request):
    return np.random.default_rng(0).normal(size=(468, request.param))


def test_align_shapes_noisy_shapes_matches_scipy(reference_shape):
    shapes = generate_shapes(reference_shape, 5, noise=0.2)
    centroid = reference_shape.mean(0)
    for shape, aligned in zip(shapes, align_shapes(shapes, reference_shape), strict=True):
        centred = shape - shape.mean(0)
        rotation, scale = orthogonal_procrustes(centred, reference_shape - centroid)
        expected = centred @ rotation * scale / (centred**2).sum() + centroid
        np.testing.assert_allclose(aligned, expected, atol=1e-10)


def test_fit_similarity_mirrored_shape_has_no_reflection(reference_shape):
    mirrored = reference_shape.copy()
    mirrored[:, 0] *= -1
    assert np.linalg.det(fit_similarity(mirrored, reference_shape)[:, :-1]) > 0


def test_align_shapes_any_batch_size_gives_identical_results(reference_shape):
    shapes = generate_shapes(reference_shape, 70, noise=0.2).astype(np.float32)
    shapes[3, 5] = np.nan
    shapes[4] = 1
    expected = align_shapes(shapes, reference_shape)
    assert np.flatnonzero(np.isnan(expected).any(axis=(1, 2))).tolist() == [3, 4]
    for batch_size in (1, 9):
        batches = [
            align_shapes(shapes[start : start + batch_size], reference_shape)
            for start in range(0, 70, batch_size)
        ]
        np.testing.assert_array_equal(np.concatenate(batches), expected)


def test_compute_mean_shape_noisy_shapes_recovers_reference(reference_shape):
    mean = compute_mean_shape(generate_shapes(reference_shape, 200, noise=0.1))
    assert np.linalg.norm(mean) == pytest.approx(1)
    np.testing.assert_allclose(align_shapes(mean, reference_shape), reference_shape, atol=0.04)


@pytest.mark.parametrize(
    "shapes", [np.zeros((0, 4, 2)), np.ones((2, 4, 2)), np.full((1, 4, 2), np.nan)]
)
def test_compute_mean_shape_degenerate_shapes_raises_input_error(shapes):
    with pytest.raises(InputError, match="Cannot average"):
        compute_mean_shape(shapes)
