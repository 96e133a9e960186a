import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from sklearn.decomposition import PCA

from fera_dist.aam import AppearanceModel, build_model, part_points, search
from fera_dist.aam.training import _fit_appearance_pcas
from fera_dist.errors import InputError
from fera_dist.geometry import BROWS, IBUG68
from tests.support.aam_trials import compute_landmark_error


@pytest.mark.parametrize(("part", "point_count"), [("mouth", 36), ("eyes", 42)])
def test_part_points_transformed_mesh_are_distinct_and_equivariant(face_dataset, part, point_count):
    mesh = face_dataset.landmarks[0]
    rotation = Rotation.from_rotvec([0.3, -0.2, 0.5])
    points, transformed_points = part_points(part, np.array([mesh, 2 * rotation.apply(mesh) + 7]))
    assert len(np.unique(points, axis=0)) == point_count
    np.testing.assert_allclose(transformed_points, 2 * rotation.apply(points) + 7)


def test_part_points_eyes_forehead_is_above_brows(face_dataset):
    forehead_y = part_points("eyes", face_dataset.landmarks)[:, -4:-1, 1]
    brow_y = face_dataset.landmarks[:, BROWS, 1]
    assert (forehead_y.max(axis=1) < brow_y.min(axis=(1, 2))).all()


def test_fit_appearance_pcas_random_data_matches_scikit_learn(model):
    rng = np.random.default_rng(0)
    sample_count = len(model.corners)
    shapes = rng.normal(size=(60, *model.mean_shape.shape))
    textures = rng.normal(size=(60, sample_count)) * 0.99 ** np.arange(sample_count)
    mesh = (model.corners, model.weights)
    fitted_model, appearance = _fit_appearance_pcas(model.part, shapes, textures, mesh)

    flat_shapes = shapes.reshape(60, -1)
    shape_pca = PCA(0.95, svd_solver="full").fit(flat_shapes)
    texture_pca = PCA(0.95, svd_solver="full").fit(textures)
    shape_scale = np.sqrt(shape_pca.explained_variance_.sum())
    texture_scale = np.sqrt(texture_pca.explained_variance_.sum())
    joint_parameters = np.c_[
        shape_pca.transform(flat_shapes) / shape_scale,
        texture_pca.transform(textures) / texture_scale,
    ]
    joint_pca = PCA(0.8, svd_solver="full").fit(joint_parameters)
    expected_appearance = joint_pca.transform(joint_parameters)
    np.testing.assert_allclose(appearance * fitted_model.deviations, expected_appearance, atol=1e-8)

    shape_parameters, texture_parameters = np.hsplit(
        joint_pca.inverse_transform(expected_appearance), [shape_pca.n_components_]
    )
    actual_shapes = fitted_model.mean_shape + np.tensordot(appearance, fitted_model.shape_modes, 1)
    expected_shapes = shape_pca.inverse_transform(shape_parameters * shape_scale)
    np.testing.assert_allclose(actual_shapes.reshape(60, -1), expected_shapes, atol=1e-8)
    actual_textures = fitted_model.mean_texture + appearance @ fitted_model.texture_modes
    expected_textures = texture_pca.inverse_transform(texture_parameters * texture_scale)
    np.testing.assert_allclose(actual_textures, expected_textures, atol=1e-5)


def test_build_model_extra_faces_without_points_gives_identical_model(model, face_dataset):
    points = part_points(model.part, face_dataset.landmarks)
    points[face_dataset.test] = np.nan
    rebuilt_arrays = build_model(model.part, face_dataset.faces, points).to_arrays()
    for name, array in model.to_arrays().items():
        np.testing.assert_array_equal(rebuilt_arrays[name], array)


def test_build_model_twelve_faces_with_2d_ibug_points_converges(face_dataset, held_out_faces):
    landmarks = np.full_like(face_dataset.landmarks, np.nan)
    landmarks[:, IBUG68] = face_dataset.landmarks[:, IBUG68] * (1, 1, 0)
    points = part_points("mouth", landmarks)
    model = build_model("mouth", face_dataset.faces[:48:4], points[:48:4])
    true_points = points[face_dataset.test]
    fit = search(model, held_out_faces, true_points + np.array([3, -3, 0]))
    assert np.median(compute_landmark_error(fit.points, true_points)) < 2.5


def test_from_arrays_saved_model_fits_identically(model, held_out_faces, held_out_points, tmp_path):
    np.savez(tmp_path / "model.npz", **model.to_arrays())
    with np.load(tmp_path / "model.npz") as arrays:
        loaded_model = AppearanceModel.from_arrays(arrays)
    assert loaded_model.part == model.part
    actual = search(loaded_model, held_out_faces, held_out_points)
    expected = search(model, held_out_faces, held_out_points)
    np.testing.assert_array_equal(actual.points, expected.points)


def test_from_arrays_any_corrupt_array_raises_input_error(model):
    arrays = model.to_arrays()
    for name, array in arrays.items():
        out_of_range = array.copy()
        out_of_range.flat[-1] = len(model.mean_shape) if name == "corners" else np.nan
        wrong_shapes = [array[:-1], array[:0], array[None], array.flat[0]]
        for corrupt_array in (out_of_range, array.astype(str), *wrong_shapes):
            with pytest.raises(InputError, match="corrupt"):
                AppearanceModel.from_arrays(arrays | {name: corrupt_array})
        with pytest.raises(InputError, match=name):
            AppearanceModel.from_arrays({key: arrays[key] for key in arrays if key != name})
    for name in ("deviations", "weights"):
        with pytest.raises(InputError, match=name):
            AppearanceModel.from_arrays(arrays | {name: -arrays[name]})


@pytest.mark.parametrize(
    ("make_arguments", "message"),
    [
        (lambda faces, points: ("nose", faces, points), "'mouth' or 'eyes'"),
        (lambda faces, points: ("eyes", faces, points), "part_points"),
        (lambda faces, points: ("mouth", faces / 255, points), "uint8"),
        (lambda faces, points: ("mouth", faces[:2], points[:2]), "from 2 faces"),
        (lambda faces, points: ("mouth", faces, points * np.nan), "from 0 faces"),
        (lambda faces, points: ("mouth", faces, points + 300), "outside the images"),
        (lambda faces, points: ("mouth", faces, points[..., [0, 0, 0]]), "one line"),
        (lambda faces, points: ("mouth", faces[[0] * 9], points[[0] * 9]), "same in all 9"),
    ],
)
def test_build_model_invalid_input_raises_input_error(face_dataset, make_arguments, message):
    arguments = make_arguments(face_dataset.faces, part_points("mouth", face_dataset.landmarks))
    with pytest.raises(InputError, match=message):
        build_model(*arguments)
