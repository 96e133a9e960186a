"""MediaPipe's attention mesh (Grishchenko et al. 2020), which tracks closing eyelids and lips.

A backbone outputs a coarse mesh and a feature map. Three heads then refine the lips and each eye
from patches of that map. LiteRT lacks the custom operators that compute a patch's transform,
sample the patch and map its points back, so the backbone and the heads run as two models with
those steps implemented here.
"""

import math
from typing import NamedTuple

import numpy as np

from fera_dist._jit import jit
from fera_dist.faces.litert import ModelGraph, Network
from fera_dist.geometry import MESH_POINTS

# Tensor indices in the model file. Each triple is the lips, the left eye and the right eye.
_IMAGE_TENSOR = 0
_FEATURE_MAP_TENSOR = 35
_COARSE_MESH_TENSOR = 719
_LOGIT_TENSOR = 710
_PATCH_TRANSFORM_TENSORS = (196, 197, 198)
_PATCH_TENSORS = (199, 200, 201)
_REFINED_POINT_TENSORS = (697, 700, 704)

_STRIDE = 4  # crop pixels per cell of the feature map
_PATCH_CELLS = 16  # side length of a patch
_PATCH_SCALE = 1.5  # ratio of a patch's size to the extent of its points


class _Region(NamedTuple):
    """The mesh indices of the points that one head refines, and of the region's two corners."""

    point_indices: np.ndarray
    left_corner: int
    right_corner: int


class AttentionMesh:
    """The attention mesh in the file contents `model`, without the irises.

    Write a crop into the (192, 192, 3) array `input_image`, then call `predict_landmarks`.
    """

    def __init__(self, model: bytes) -> None:
        graph = ModelGraph(model)
        backbone_outputs = [_COARSE_MESH_TENSOR, _LOGIT_TENSOR, _FEATURE_MAP_TENSOR]
        self._backbone = Network(graph.extract_submodel([_IMAGE_TENSOR], backbone_outputs))
        self._heads = Network(graph.extract_submodel(_PATCH_TENSORS, _REFINED_POINT_TENSORS))
        self._regions = [
            _Region(
                np.array(options["subset_idxs"]),
                options["left_rotation_idx"],
                options["right_rotation_idx"],
            )
            for options in map(graph.read_custom_options, _PATCH_TRANSFORM_TENSORS)
        ]
        self.input_image = self._backbone.inputs[0][0]

    def predict_landmarks(self) -> tuple[np.ndarray, float]:
        """Return the (468, 3) landmarks in crop pixels, and a face logit.

        The logit is also high for some objects that are not faces.
        """
        coarse_mesh, logit, feature_map = self._backbone.run_inference()
        mesh = coarse_mesh.reshape(MESH_POINTS, 3)
        transforms = np.empty((len(self._regions), 2, 3))
        patches = self._heads.inputs
        for region, transform, patch in zip(self._regions, transforms, patches, strict=True):
            _compute_patch_transform(
                mesh, region.point_indices, region.left_corner, region.right_corner, transform
            )
            _sample_patch(feature_map[0], transform, patch[0])
        head_outputs = self._heads.run_inference()
        for region, transform, points in zip(self._regions, transforms, head_outputs, strict=True):
            _write_refined_points(points[0], transform, region.point_indices, mesh)
        return mesh, logit.item()


@jit
def _compute_patch_transform(
    mesh: np.ndarray,
    point_indices: np.ndarray,
    left_corner: int,
    right_corner: int,
    transform: np.ndarray,
) -> None:
    """Write the (2, 3) affine map from patch cells to crop pixels into `transform`.

    The patch is a box around the `point_indices` of `mesh`, with its rows parallel to the line
    from the point `left_corner` to the point `right_corner`.
    """
    dx = float(mesh[right_corner, 0] - mesh[left_corner, 0])
    dy = float(mesh[right_corner, 1] - mesh[left_corner, 1])
    length = math.sqrt(dx * dx + dy * dy)
    cos, sin = (dx / length, dy / length) if length > 0 else (1.0, 0.0)
    transform[0, 2] = 0
    transform[1, 2] = 0
    for axis in range(2):
        low = math.inf
        high = -math.inf
        for index in point_indices:
            projection = cos * mesh[index, 0] + sin * mesh[index, 1]
            low = min(low, projection)
            high = max(high, projection)
        size = _PATCH_SCALE * (high - low)
        transform[0, axis] = cos * size / _PATCH_CELLS
        transform[1, axis] = sin * size / _PATCH_CELLS
        transform[0, 2] += cos * (low + high - size) / 2
        transform[1, 2] += sin * (low + high - size) / 2
        cos, sin = -sin, cos  # the second axis is perpendicular to the first


@jit
def _sample_patch(feature_map: np.ndarray, transform: np.ndarray, patch: np.ndarray) -> None:
    """Fill `patch` with bilinear samples of the zero-padded `feature_map`, at `transform`."""
    for i in range(_PATCH_CELLS):
        for j in range(_PATCH_CELLS):
            x = (transform[0, 0] * j + transform[0, 1] * i + transform[0, 2]) / _STRIDE
            y = (transform[1, 0] * j + transform[1, 1] * i + transform[1, 2]) / _STRIDE
            top = math.floor(y)
            left = math.floor(x)
            patch_cell = patch[i, j]
            patch_cell[:] = 0
            for row in range(max(top, 0), min(top + 2, feature_map.shape[0])):
                for column in range(max(left, 0), min(left + 2, feature_map.shape[1])):
                    weight = np.float32((1 - abs(y - row)) * (1 - abs(x - column)))
                    source_cell = feature_map[row, column]
                    for channel in range(len(patch_cell)):
                        patch_cell[channel] += weight * source_cell[channel]


@jit
def _write_refined_points(
    points: np.ndarray, transform: np.ndarray, point_indices: np.ndarray, mesh: np.ndarray
) -> None:
    """Map a head's `points` to the crop by `transform`, into the rows `point_indices` of `mesh`.

    One patch cell measures `_STRIDE` units in `points`.
    """
    for i in range(len(point_indices)):
        x = points[i, 0] / _STRIDE
        y = points[i, 1] / _STRIDE
        for axis in range(2):
            coordinate = transform[axis, 0] * x + transform[axis, 1] * y + transform[axis, 2]
            mesh[point_indices[i], axis] = coordinate
