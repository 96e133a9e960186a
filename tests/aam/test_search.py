import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from sklearn.linear_model import Ridge

from fera_dist.aam import build_model, draw_fit, part_points, search, start_fit
from fera_dist.aam.fitting import _fit_faces
from fera_dist.aam.instance import create_instance, evaluate_instance
from fera_dist.aam.lighting import normalize_illumination
from fera_dist.aam.newton import (
    compute_gram_matrix,
    compute_residual_jacobian,
    pad_matrix,
    solve_damped_step,
)
from fera_dist.datasets import read_manifest
from tests.support.aam_trials import (
    compute_landmark_error,
    generate_perturbed_starts,
    read_middle_frames,
    register_largest_faces,
    run_convergence_trials,
)


def evaluate_reference_instance(model, image, parameters):
    """Return the points and the texture residual of `model` for `parameters`, by SciPy."""
    pose, appearance = np.split(parameters, [6])
    shape = model.mean_shape + np.tensordot(appearance, model.shape_modes, 1)
    points = pose[5] * Rotation.from_euler("xyz", pose[:3]).apply(shape) + (*pose[3:5], 0)
    x, y, _ = np.einsum("nv,nvi->in", model.weights, points[model.corners])
    texture = map_coordinates(image.astype(float), [y, x], order=1, mode="nearest")
    texture = (texture - texture.mean()) / texture.std()
    return points, texture - model.mean_texture - appearance @ model.texture_modes


@pytest.fixture(scope="module")
def perturbed_points(model, face_dataset, held_out_points):
    landmarks = face_dataset.landmarks[face_dataset.test]
    return generate_perturbed_starts(model, held_out_points, landmarks)


@pytest.fixture(scope="module")
def london_faces_and_landmarks(real_data_directory):
    items = read_manifest(real_data_directory / "london" / "manifest.csv").items
    items = sorted(items, key=lambda item: item.subject)[:120]
    return register_largest_faces(read_middle_frames(items))


def test_search_fitted_parameters_match_reference_instance(model, held_out_faces, held_out_points):
    fit = search(model, held_out_faces, held_out_points)
    for i, face in enumerate(held_out_faces):
        parameters = np.r_[fit.pose[i], fit.appearance[i] / model.deviations]
        image, _, _ = normalize_illumination(face)
        points, residual = evaluate_reference_instance(model, image, parameters)
        np.testing.assert_allclose(fit.points[i], points, atol=1e-4)
        assert fit.error[i] == pytest.approx(np.sqrt(np.mean(residual**2)), rel=1e-3)


def test_compute_residual_jacobian_and_step_match_finite_differences(model, held_out_faces):
    image, _, _ = normalize_illumination(held_out_faces[0])
    parameters = np.r_[0.2, -0.3, 0.4, 70, 90, 1.1, np.linspace(-1, 1, len(model.deviations))]
    identity = np.eye(len(parameters))
    _, residual = evaluate_reference_instance(model, image, parameters)
    displaced_residuals = [
        evaluate_reference_instance(model, image, parameters + step)[1] for step in 1e-8 * identity
    ]
    expected = (displaced_residuals - residual).T / 1e-8

    instance = create_instance(model)
    evaluate_instance(instance, image, parameters)
    texture_jacobian = pad_matrix(np.pad(model.texture_modes.T, ((0, 0), (6, 0))))
    jacobian = pad_matrix(np.zeros_like(expected))
    compute_residual_jacobian(
        instance.mesh, instance.point_jacobian, instance.samples, texture_jacobian, jacobian
    )
    column_errors = np.linalg.norm(jacobian[:, : len(parameters)] - expected, axis=0)
    assert (column_errors / np.linalg.norm(expected, axis=0)).max() < 1e-3

    jacobian[:, -1] = residual
    gram = np.zeros((jacobian.shape[1], jacobian.shape[1]), np.float32)
    compute_gram_matrix(jacobian, gram)
    expected_step = np.linalg.solve(expected.T @ expected + 3 * identity, -expected.T @ residual)
    actual_step = solve_damped_step(gram, np.ones(len(parameters)), 3.0)
    np.testing.assert_allclose(actual_step, expected_step, atol=5e-3)


def test_search_perturbed_start_improves_in_each_stage(
    model, held_out_faces, held_out_points, perturbed_points
):
    initial_fit = start_fit(model, held_out_faces, perturbed_points)
    np.testing.assert_allclose(initial_fit.points[..., :2], perturbed_points[..., :2], atol=0.05)
    assert np.abs(initial_fit.appearance / model.deviations).max() < 0.05

    has_improved, initial_errors, final_errors = run_convergence_trials(
        model, held_out_faces, held_out_points, perturbed_points
    )
    initial_landmark_error = np.median(initial_errors[:, 0])
    assert has_improved.mean() >= 0.9
    assert np.median(final_errors[:, 0]) < 0.3 * initial_landmark_error

    offline_fit = _fit_faces(
        model, held_out_faces, perturbed_points, offline_steps=3, online_steps=0
    )
    offline_landmark_error = np.median(compute_landmark_error(offline_fit.points, held_out_points))
    assert offline_landmark_error < 0.5 * initial_landmark_error
    assert (final_errors[:, 1] < offline_fit.error).all()


@pytest.mark.parametrize("part", ["mouth", "eyes"])
def test_search_perturbed_start_on_real_faces_converges(london_faces_and_landmarks, part):
    faces, landmarks = london_faces_and_landmarks
    points = part_points(part, landmarks)
    model = build_model(part, faces[:60], points[:60])
    start_points = generate_perturbed_starts(model, points[60:], landmarks[60:])
    has_improved, _, _ = run_convergence_trials(model, faces[60:], points[60:], start_points)
    assert has_improved.mean() >= 0.9


def test_search_held_out_subjects_appearance_predicts_au_intensity(model, face_dataset):
    points = part_points(model.part, face_dataset.landmarks)
    X = search(model, face_dataset.faces, points).appearance
    for au in {"mouth": ("AU12", "AU25"), "eyes": ("AU01", "AU43")}[model.part]:
        y = face_dataset.intensities[au]
        regressor = Ridge(0.1).fit(X[face_dataset.train], y[face_dataset.train])
        y_pred = regressor.predict(X[face_dataset.test])
        assert np.corrcoef(y_pred, y[face_dataset.test])[0, 1] > 0.7, au


def test_search_any_batch_gives_identical_fits_and_nan_without_points(
    model, held_out_faces, held_out_points
):
    points = held_out_points.copy()
    points[1, 5] = np.nan
    points[2] = 0
    full_fit = search(model, held_out_faces, points)
    reversed_fit = search(model, held_out_faces[::-1], points[::-1])
    single_fit = search(model, held_out_faces[7:8], points[7:8])
    for name, array in vars(full_fit).items():
        np.testing.assert_array_equal(getattr(reversed_fit, name)[::-1], array)
        np.testing.assert_array_equal(getattr(single_fit, name), array[7:8])
        assert np.isnan(array[1:3]).all()
        assert np.isfinite(array[3:]).all()
    empty_fit = search(model, held_out_faces[:0], points[:0])
    assert empty_fit.appearance.shape == (0, len(model.deviations))


@pytest.mark.parametrize(("scale", "translation"), [(1, 0), (1, 1e4), (1e-6, 0), (1e4, -1e5)])
def test_search_blank_face_or_extreme_start_gives_bounded_features(
    model, held_out_faces, held_out_points, scale, translation
):
    faces = np.array([held_out_faces[0], np.zeros((128, 128), np.uint8)])
    fit = search(model, faces, scale * held_out_points[:2] + translation)
    assert np.abs(fit.appearance / model.deviations).max() <= 3.001
    assert np.isfinite(fit.error).all()


def test_draw_fit_after_search_is_closer_to_face_than_start(
    model, held_out_faces, perturbed_points
):
    def compute_rendering_error(fit):
        rendered = draw_fit(model, held_out_faces, fit)
        return np.square(rendered - held_out_faces.astype(int)).mean()

    initial_error = compute_rendering_error(start_fit(model, held_out_faces, perturbed_points))
    final_error = compute_rendering_error(search(model, held_out_faces, perturbed_points))
    assert 0 < final_error < 0.4 * initial_error
