"""Builds an appearance model from face images and their points (the paper's figure 3)."""

from dataclasses import replace

import numpy as np

from fera_dist.aam.fitting import start_fit
from fera_dist.aam.instance import create_instance, evaluate_instance, sample_texture
from fera_dist.aam.lighting import normalize_illumination
from fera_dist.aam.model import MAX_TRAINING_FACES, POSE_SIZE, AppearanceModel
from fera_dist.aam.points import FacePart, validate_faces
from fera_dist.errors import InputError
from fera_dist.geometry import align_shapes, compute_mean_shape
from fera_dist.geometry.pca import fit_pca

# The fraction of the variance that each PCA retains.
_SHAPE_VARIANCE = 0.95
_TEXTURE_VARIANCE = 0.95
_APPEARANCE_VARIANCE = 0.80
_MIN_TRAINING_FACES = 3
_TARGET_SAMPLE_COUNT = 1500
# A texture sample is used only if it is inside at least this fraction of the images.
_MIN_VISIBLE_FRACTION = 0.8
# The inverse Jacobian is learned from this many random displacements.
_DISPLACEMENT_COUNT = 6000
# Their standard deviations in the pose. In the appearance they are those of the training faces.
_POSE_DEVIATIONS = (0.1, 0.1, 0.15, 5.0, 5.0, 0.05)
# Each displacement is then multiplied by a uniform random factor in this range.
_DISPLACEMENT_FACTOR_RANGE = (0.1, 1.3)
# The regression's ridge penalty, as the variance of a noise in every texture sample.
_RIDGE_PENALTY = 0.6


def build_model(part: FacePart, faces: np.ndarray, points: np.ndarray) -> AppearanceModel:
    """Build a model of `part` from registered greyscale uint8 `faces` (n, H, W) and their `points`.

    `points` come from `part_points`. Faces without points are skipped, and at most 500 of the
    others are used, evenly spaced.

    >>> from fera_dist.aam import search
    >>> rng = np.random.default_rng(0)
    >>> faces = rng.integers(0, 256, (12, 128, 128), np.uint8)
    >>> points = rng.uniform(20, 100, (36, 3)) + rng.normal(size=(12, 36, 3))
    >>> model = build_model("mouth", faces, points)
    >>> search(model, faces[:2], points[:2]).pose.shape
    (2, 6)
    """
    faces, points, has_points = validate_faces(part, faces, points)
    face_indices = _select_training_faces(part, has_points)
    faces = faces[face_indices]
    points = points[face_indices]
    if (np.ptp(points[..., 2], axis=1) == 0).any():
        # Otherwise the largest shape mode would only encode which faces have depth.
        points[..., 2] = 0

    shapes = _align_training_shapes(points)
    mesh = _build_mesh(part, shapes.mean(axis=0), points, faces.shape[1:])
    images = [normalize_illumination(face)[0] for face in faces]
    textures = _extract_textures(images, mesh, points)
    model, appearance = _fit_appearance_pcas(part, shapes, textures, mesh)
    true_parameters = np.c_[start_fit(model, faces, points).pose, appearance]
    return replace(model, inverse_jacobian=_fit_inverse_jacobian(model, images, true_parameters))


def _select_training_faces(part: FacePart, has_points: np.ndarray) -> np.ndarray:
    """Return evenly spaced indices of the mask `has_points`, from which to model `part`."""
    candidates = np.flatnonzero(has_points)
    face_count = min(len(candidates), MAX_TRAINING_FACES)
    if face_count < _MIN_TRAINING_FACES:
        raise InputError(
            f"Cannot build a model of the {part} from {face_count} faces with landmarks; provide"
            f" at least {_MIN_TRAINING_FACES}, and preferably hundreds."
        )
    return candidates[np.linspace(0, len(candidates) - 1, face_count).round().astype(int)]


def _align_training_shapes(points: np.ndarray) -> np.ndarray:
    """Align `points` (n, p, 3) by Procrustes analysis, centred and at their mean size and pose."""
    centred = points - points.mean(axis=1, keepdims=True)
    reference = align_shapes(compute_mean_shape(centred), centred.mean(axis=0))
    return align_shapes(centred, reference)


def _build_mesh(
    part: FacePart, mean_shape: np.ndarray, points: np.ndarray, image_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners and weights of a square grid of samples over the x and y of `mean_shape`.

    A sample is excluded if, on the training `points` of `part`, it is too often outside an image
    of `image_shape`.
    """
    from scipy.spatial import Delaunay, QhullError

    try:
        triangulation = Delaunay(mean_shape[:, :2])
    except QhullError:
        raise InputError(
            f"The points of the {part} lie on one line; check the landmarks."
        ) from None

    def sample_grid(spacing: float) -> tuple[np.ndarray, np.ndarray]:
        axes = [np.arange(axis.min(), axis.max(), spacing) for axis in mean_shape.T[:2]]
        grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
        triangle_indices = triangulation.find_simplex(grid)
        is_in_hull = triangle_indices >= 0
        grid = grid[is_in_hull]
        triangle_indices = triangle_indices[is_in_hull]

        transforms = triangulation.transform[triangle_indices]
        corners = triangulation.simplices[triangle_indices]
        weights = np.einsum("nij,nj->ni", transforms[:, :2], grid - transforms[:, 2])
        weights = np.c_[weights, 1 - weights.sum(axis=1)]

        coordinates = sum(points[:, corners[:, k], :2] * weights[:, k, None] for k in range(3))
        is_in_image = (coordinates >= 0) & (coordinates <= np.array(image_shape[::-1]) - 1)
        is_visible = is_in_image.all(axis=2).mean(axis=0) >= _MIN_VISIBLE_FRACTION
        if len(is_visible) == 0 or is_visible.mean() < 0.1:
            raise InputError(
                f"The points of the {part} lie outside the images of shape {image_shape}; pass"
                " them in the pixel coordinates of the registered faces."
            )
        return corners[is_visible].astype(np.uint8), weights[is_visible].astype(np.float32)

    # The sample count of a coarse grid determines the spacing that gives the target count.
    coarse_spacing = np.ptp(mean_shape[:, :2], axis=0).max() / 40
    coarse_corners, _ = sample_grid(coarse_spacing)
    return sample_grid(coarse_spacing * np.sqrt(len(coarse_corners) / _TARGET_SAMPLE_COUNT))


def _extract_textures(images: list[np.ndarray], mesh: tuple, points: np.ndarray) -> np.ndarray:
    """Return the (n, N) shape-free textures of `images`, sampled by `mesh` at their `points`."""
    sample_count = len(mesh[0])
    textures = np.empty((len(images), sample_count), np.float32)
    samples = np.empty((3, sample_count), np.float32)
    for i, image in enumerate(images):
        sample_texture(image, mesh, points[i], samples)
        textures[i] = samples[0]
    return textures


def _fit_appearance_pcas(
    part: FacePart, shapes: np.ndarray, textures: np.ndarray, mesh: tuple
) -> tuple[AppearanceModel, np.ndarray]:
    """Fit the PCAs of `shapes` (n, p, 3), of `textures` (n, N) and of their joint parameters.

    Returns the model of `part` with `mesh` and a zero inverse Jacobian, and each face's appearance
    parameters in standard deviations.
    """
    flat_shapes = shapes.reshape(len(shapes), -1)
    shape_pca = fit_pca(flat_shapes, variance=_SHAPE_VARIANCE)
    texture_pca = fit_pca(textures, variance=_TEXTURE_VARIANCE)
    # Shape and texture are each scaled to a total variance of 1, since their units differ.
    shape_scale = np.linalg.norm(shape_pca.deviations)
    texture_scale = np.linalg.norm(texture_pca.deviations)
    if shape_scale == 0 and texture_scale == 0:
        raise InputError(
            f"The {part} region is the same in all {len(shapes)} faces; provide varied faces."
        )
    joint_parameters = np.c_[
        shape_pca.project_samples(flat_shapes) / shape_scale,
        texture_pca.project_samples(textures) / texture_scale,
    ]
    joint_pca = fit_pca(joint_parameters, variance=_APPEARANCE_VARIANCE)
    loadings = joint_pca.components * joint_pca.deviations[:, None]
    shape_loadings, texture_loadings = np.hsplit(loadings, [len(shape_pca.components)])
    shape_modes = shape_scale * shape_loadings @ shape_pca.components
    texture_modes = texture_scale * texture_loadings @ texture_pca.components
    mode_count = len(loadings)
    corners, weights = mesh
    model = AppearanceModel(
        part=part,
        mean_shape=shape_pca.mean.reshape(-1, 3),
        shape_modes=shape_modes.reshape(mode_count, -1, 3),
        mean_texture=texture_pca.mean.astype(np.float32),
        texture_modes=texture_modes.astype(np.float32),
        deviations=joint_pca.deviations,
        corners=corners,
        weights=weights,
        inverse_jacobian=np.zeros((textures.shape[1], POSE_SIZE + mode_count), np.float32),
    )
    return model, joint_pca.project_samples(joint_parameters) / joint_pca.deviations


def _fit_inverse_jacobian(
    model: AppearanceModel, images: list[np.ndarray], true_parameters: np.ndarray
) -> np.ndarray:
    """Regress random displacements of `model` from `true_parameters` on the residuals on `images`.

    Unlike the inverse of an averaged Jacobian, the regression learns to ignore texture that the
    model cannot represent.
    """
    rng = np.random.default_rng(0)
    instance = create_instance(model)
    deviations = np.r_[_POSE_DEVIATIONS, np.ones(len(model.deviations))]
    displacements = rng.normal(0, deviations, (_DISPLACEMENT_COUNT, len(deviations)))
    displacements *= rng.uniform(*_DISPLACEMENT_FACTOR_RANGE, (_DISPLACEMENT_COUNT, 1))
    residuals = np.empty((_DISPLACEMENT_COUNT, len(instance.residual)), np.float32)
    for i, displacement in enumerate(displacements):
        face_index = i % len(images)
        evaluate_instance(instance, images[face_index], true_parameters[face_index] + displacement)
        residuals[i] = instance.residual
    gram = residuals.T @ residuals
    gram[np.diag_indices_from(gram)] += _RIDGE_PENALTY * _DISPLACEMENT_COUNT
    return np.linalg.solve(gram, residuals.T @ displacements.astype(np.float32))
