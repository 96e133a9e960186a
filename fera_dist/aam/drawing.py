"""Renders fitted model instances onto face images."""

import numpy as np

from fera_dist.aam.fitting import AAMFitResult
from fera_dist.aam.instance import sample_texture
from fera_dist.aam.lighting import normalize_illumination
from fera_dist.aam.model import AppearanceModel
from fera_dist.aam.points import validate_faces


def draw_fit(model: AppearanceModel, faces: np.ndarray, fit: AAMFitResult) -> np.ndarray:
    """Return copies of uint8 `faces` (n, H, W), each overlaid with its instance `fit` of `model`.

    An instance is drawn with the face's local brightness and contrast, blurred over 10 pixels.
    """
    from scipy.interpolate import griddata

    faces, points, has_points = validate_faces(model.part, faces, fit.points)
    textures = model.mean_texture + fit.appearance / model.deviations @ model.texture_modes
    mesh = (model.corners, model.weights)
    pixel_y, pixel_x = np.indices(faces.shape[1:])
    rendered = faces.copy()
    samples = np.empty((3, len(model.corners)), np.float32)
    for i in np.flatnonzero(has_points):
        image, brightness, contrast = normalize_illumination(faces[i])
        mean, deviation = sample_texture(image, mesh, points[i], samples)
        coordinates = np.einsum("nv,nvi->ni", model.weights, points[i, model.corners, :2])
        # NaN outside the convex hull of the samples.
        texture = griddata(coordinates, mean + deviation * textures[i], (pixel_x, pixel_y))
        patch = brightness + contrast * texture
        rendered[i] = np.where(np.isnan(patch), faces[i], patch.round().clip(0, 255))
    return rendered
