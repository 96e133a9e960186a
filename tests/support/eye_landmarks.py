"""Eye measurements on the 468-point face mesh, for checking the tracker against known positions."""

import numpy as np

from fera_dist.geometry import EYE_CORNERS

# The mesh indices of the midpoints of the upper and lower eyelid, left eye first.
EYELID_MIDPOINTS = np.array([[159, 145], [386, 374]])


def compute_eye_centres(landmarks):
    """Return the (..., 2, 2) midpoints of each eye's corners in (..., 468, 3) `landmarks`."""
    return landmarks[..., EYE_CORNERS, :2].mean(axis=-2)


def compute_eye_aspect_ratios(landmarks):
    """Return the (n,) mean ratios of eye height to width in (n, 468, 3) `landmarks`."""
    points = landmarks[..., :2]
    heights = np.linalg.norm(np.diff(points[:, EYELID_MIDPOINTS], axis=2), axis=3)
    widths = np.linalg.norm(np.diff(points[:, EYE_CORNERS], axis=2), axis=3)
    return (heights / widths).mean(axis=(1, 2))
