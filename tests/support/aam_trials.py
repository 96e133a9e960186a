"""Registered faces and convergence trials, for the appearance model tests and benchmark."""

import numpy as np
from scipy.spatial.transform import Rotation

from fera_dist.aam import search, start_fit
from fera_dist.faces import find_faces, register
from fera_dist.geometry import EYE_CORNERS, align_shapes, transform_points
from fera_dist.media import read_frames, scan


def register_largest_faces(images):
    """Return the registered largest face of each of the RGB `images`, and its landmarks.

    Landmarks are in the registered face's pixels, and are NaN for an image without a face.
    """
    faces = []
    landmarks = []
    for image in images:
        meshes = [detection.landmarks for detection in find_faces(image)]
        if not meshes:
            faces.append(np.zeros((128, 128), np.uint8))
            landmarks.append(np.full((468, 3), np.nan))
            continue
        widest_mesh = max(meshes, key=lambda mesh: np.ptp(mesh[:, 0]))
        face, transform = register(image, widest_mesh)
        depth = widest_mesh[:, 2] * np.hypot(*transform[0, :2])
        faces.append(face)
        landmarks.append(np.c_[transform_points(widest_mesh[:, :2], transform), depth])
    return np.array(faces), np.array(landmarks)


def read_middle_frames(items):
    """Yield the middle frame of each of the manifest `items`."""
    for item in items:
        timeline = scan(item.path)
        frame_index = len(timeline) // 2
        yield from read_frames(item.path, timeline, frame_index, frame_index + 1)


def compute_landmark_error(points, true_points):
    """Return each face's mean distance in x and y between `points` and `true_points`."""
    return np.linalg.norm((points - true_points)[..., :2], axis=-1).mean(axis=-1)


def generate_perturbed_starts(model, points, landmarks, in_plane=True):
    """Return the mean shape of `model`, aligned to each face's `points` and then perturbed.

    It is rotated by 10 degrees, about z if `in_plane` and otherwise about a random axis, and is
    translated by 10% of the interocular distance of `landmarks`.
    """
    rng = np.random.default_rng(0)
    eye_centres = landmarks[:, EYE_CORNERS, :2].mean(axis=-2)
    start_points = []
    for target, (left_eye, right_eye) in zip(points, eye_centres, strict=True):
        axis = rng.normal(size=3)
        if in_plane:
            axis[:2] = 0
        rotation = Rotation.from_rotvec(10 * axis / np.linalg.norm(axis), degrees=True)
        translation = np.r_[rng.normal(size=2), 0]
        translation *= 0.1 * np.linalg.norm(right_eye - left_eye) / np.linalg.norm(translation)
        shape = align_shapes(model.mean_shape, target)
        centroid = target.mean(axis=0)
        start_points.append(rotation.apply(shape - centroid) + centroid + translation)
    return np.array(start_points)


def run_convergence_trials(model, faces, points, start_points):
    """Fit `model` to `faces` from `start_points`, and compare the result with the true `points`.

    Returns a mask of the faces on which both errors decreased, and the (n, 2) landmark and
    texture errors before and after the search.
    """
    initial_errors, final_errors = (
        np.c_[compute_landmark_error(fit.points, points), fit.error]
        for fit in (start_fit(model, faces, start_points), search(model, faces, start_points))
    )
    return (final_errors < initial_errors).all(axis=1), initial_errors, final_errors
