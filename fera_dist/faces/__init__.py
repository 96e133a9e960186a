"""Face detection, tracking, identity assignment and registration, on NumPy arrays."""

from fera_dist.faces.face import MAX_FACES, STATUSES, Face, compute_face_boxes
from fera_dist.faces.identities import Identities
from fera_dist.faces.primary_face import has_similar_face, identify
from fera_dist.faces.registration import (
    FACE_SIZE,
    REGISTRATION_TRANSFORMS,
    REGISTRATION_VERSION,
    Registration,
    register,
    register_aligned,
)
from fera_dist.faces.tracker import (
    SEGMENT_FRAMES,
    TRACKER_VERSION,
    WARMUP_FRAMES,
    Tracker,
    find_faces,
)
from fera_dist.faces.tracklets import find_runs
from fera_dist.faces.weights import fetch_weights, install_weights, read_weights

__all__ = [
    "FACE_SIZE",
    "MAX_FACES",
    "REGISTRATION_TRANSFORMS",
    "REGISTRATION_VERSION",
    "SEGMENT_FRAMES",
    "STATUSES",
    "TRACKER_VERSION",
    "WARMUP_FRAMES",
    "Face",
    "Identities",
    "Registration",
    "Tracker",
    "compute_face_boxes",
    "fetch_weights",
    "find_faces",
    "find_runs",
    "has_similar_face",
    "identify",
    "install_weights",
    "read_weights",
    "register",
    "register_aligned",
]
