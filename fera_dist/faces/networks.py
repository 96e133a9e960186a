"""The face detector and the two mesh networks. All results are in source pixels."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fera_dist.faces.attention import AttentionMesh
from fera_dist.faces.crop import CROP_TO_FACE_RATIO, INPUT_SIZE, Crop, compute_direction
from fera_dist.faces.litert import Network
from fera_dist.faces.occlusion import has_blank_region
from fera_dist.faces.weights import ATTENTION_MESH, DETECTOR, PLAIN_MESH, read_weights
from fera_dist.geometry import MESH_POINTS, warp_colour

_ANCHOR_STRIDE = 4  # input pixels between the detector's anchor boxes
_MIN_DETECTION_LOGIT = 0.0
_THUMBNAIL_SLICE = np.s_[36:164:8, 36:164:8]  # 16 x 16 pixels of the face in a crop


class Detection(NamedTuple):
    """A possible face: the detector's logit, and the crop to pass to the meshes."""

    logit: float
    crop: Crop


@dataclass(frozen=True, eq=False)
class MeshFit:
    """The attention mesh's result for one crop.

    `landmarks` is (468, 3). `logit` alone gives too many false positives. `thumbnail` subsamples
    the crop, for detecting changes. `has_blank_region` is true if an eye or the mouth has no edges.
    """

    landmarks: np.ndarray
    logit: float
    thumbnail: np.ndarray
    has_blank_region: bool


class _ThreadNetworks(threading.local):
    """The networks of the current thread, each constructed on first use."""

    @cached_property
    def detector(self) -> Network:
        return Network(read_weights()[DETECTOR])

    @cached_property
    def plain_mesh(self) -> Network:
        return Network(read_weights()[PLAIN_MESH])

    @cached_property
    def attention_mesh(self) -> AttentionMesh:
        return AttentionMesh(read_weights()[ATTENTION_MESH])


thread_networks = _ThreadNetworks()


def detect_faces(rgb: np.ndarray, region: Crop) -> list[Detection]:
    """Return the possible faces in the axis-aligned `region` of the image `rgb`, best first.

    Non-maximum suppression leaves one detection per face.
    """
    network = thread_networks.detector
    warp_colour(rgb, region.matrix, network.inputs[0][0], levels=(-1, 1))
    regressions, logits = (output[0] for output in network.run_inference())
    anchor_indices = np.flatnonzero(logits >= _MIN_DETECTION_LOGIT).tolist()
    detections: list[Detection] = []
    for index in sorted(anchor_indices, key=lambda index: -logits[index, 0]):
        crop = _decode_box(regressions[index], index, region)
        if crop.side > 0 and not any(crop.is_same_face(other.crop) for other in detections):
            detections.append(Detection(logits[index].item(), crop))
    return detections


def _decode_box(regression: np.ndarray, anchor_index: int, region: Crop) -> Crop:
    """Return the crop that the detector's `regression` for `anchor_index` in `region` encodes."""
    row, column = divmod(anchor_index, INPUT_SIZE // _ANCHOR_STRIDE)
    offset, size, left_eye, right_eye = regression[:8].reshape(4, 2).astype(float)
    centre = offset + (np.array([column, row]) + 0.5) * _ANCHOR_STRIDE - INPUT_SIZE / 2
    scale = region.side / INPUT_SIZE
    x, y = (centre * scale + (region.x, region.y)).tolist()
    side = CROP_TO_FACE_RATIO * scale * float(size.max())
    cos, sin = compute_direction(right_eye - left_eye)
    return Crop(x, y, side, cos, sin)


def fit_plain_mesh(rgb: np.ndarray, crop: Crop) -> tuple[np.ndarray, float]:
    """Return approximate (468, 3) landmarks and a reliable face logit for `crop` of `rgb`."""
    network = thread_networks.plain_mesh
    warp_colour(rgb, crop.matrix, network.inputs[0][0])
    points, logit = network.run_inference()
    return crop.map_to_source(points.reshape(MESH_POINTS, 3)), logit.item()


def fit_attention_mesh(rgb: np.ndarray, crop: Crop) -> MeshFit:
    """Return the fit to `crop` of `rgb`, whose landmarks are accurate on the eyelids and lips."""
    network = thread_networks.attention_mesh
    image = network.input_image
    warp_colour(rgb, crop.matrix, image)
    points, logit = network.predict_landmarks()
    return MeshFit(
        landmarks=crop.map_to_source(points),
        logit=logit,
        thumbnail=image[_THUMBNAIL_SLICE].copy(),
        has_blank_region=has_blank_region(image, points),
    )
