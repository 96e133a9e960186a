"""Landmark indices, Procrustes alignment, head rotation and affine warps.

x is the column, y the row and z the depth away from the camera, all in pixels. The centre of the
top-left pixel is (0, 0).
"""

from fera_dist.geometry.landmarks import (
    BROWS,
    EYE_CORNERS,
    IBUG68,
    IBUG68_MIRROR,
    INNER_LIPS,
    MESH_POINTS,
    NOSE_BASE,
    OUTER_LIPS,
    head_rotation,
)
from fera_dist.geometry.procrustes import (
    align_shapes,
    compute_mean_shape,
    fit_similarity,
    invert_affine,
    transform_points,
)
from fera_dist.geometry.warps import warp_colour, warp_grey

__all__ = [
    "BROWS",
    "EYE_CORNERS",
    "IBUG68",
    "IBUG68_MIRROR",
    "INNER_LIPS",
    "MESH_POINTS",
    "NOSE_BASE",
    "OUTER_LIPS",
    "align_shapes",
    "compute_mean_shape",
    "fit_similarity",
    "head_rotation",
    "invert_affine",
    "transform_points",
    "warp_colour",
    "warp_grey",
]
