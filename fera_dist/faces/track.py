"""Frame-to-frame tracking of one face, with detection of its disappearance or occlusion.

The attention mesh fits a face to many other objects, so the plain mesh verifies that one is there.
Verification runs on request, and whenever the face differs from the last verified one.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fera_dist.faces.crop import Crop
from fera_dist.faces.networks import MeshFit, detect_faces, fit_attention_mesh, fit_plain_mesh

# A clear face has a logit of about 25 on both meshes.
_MIN_PLAIN_LOGIT = 0.0
_CONFIDENT_PLAIN_LOGIT = 12.0  # below it, a new track needs a second detection
_MIN_ATTENTION_LOGIT = 4.0
_MIN_INITIAL_ATTENTION_LOGIT = 8.0

# A face is verified again when either change since the last verification is reached.
_MAX_ATTENTION_LOGIT_DROP = 4.0
_MAX_THUMBNAIL_CHANGE = 0.35  # mean absolute difference, as a fraction of the contrast

# As a fraction of the crop's side. Above it, the mesh is fitted again from the updated crop.
_MAX_DISPLACEMENT = 0.04
_MIN_CROP_SIDE = 24  # pixels; a smaller crop contains a face of under 16 pixels
_MAX_CROP_TO_IMAGE_RATIO = 4

# The evidence for a face is the sum of its two logits. The face counts as occluded while its
# evidence is below this fraction of the track's moving average.
_MIN_EVIDENCE_FRACTION = 0.6
# The update rates of that average. It decreases slowly, because a hand occludes a face gradually.
_EVIDENCE_INCREASE_RATE = 0.25
_EVIDENCE_DECREASE_RATE = 0.03


@dataclass(frozen=True, eq=False)
class _Verification:
    """The state of a face when the plain mesh last accepted it."""

    mesh_fit: MeshFit
    plain_logit: float
    thumbnail_contrast: float
    average_evidence: float

    @property
    def has_low_evidence(self) -> bool:
        """Whether the evidence was low enough to indicate occlusion."""
        evidence = self.plain_logit + self.mesh_fit.logit
        return evidence < _MIN_EVIDENCE_FRACTION * self.average_evidence

    def is_valid_for(self, mesh_fit: MeshFit) -> bool:
        """Return whether `mesh_fit` is so similar to the verified fit that it needs no check."""
        thumbnail_change = np.abs(mesh_fit.thumbnail - self.mesh_fit.thumbnail).mean()
        return (
            mesh_fit.logit > self.mesh_fit.logit - _MAX_ATTENTION_LOGIT_DROP
            and thumbnail_change < _MAX_THUMBNAIL_CHANGE * self.thumbnail_contrast
        )


@dataclass(frozen=True, eq=False)
class Track:
    """The state of one tracked face.

    `mesh_fit` is its latest fit, `crop` is the crop for its next frame, and `displacement` is the
    `Crop.compute_distance` between that crop and the previous one.
    """

    mesh_fit: MeshFit
    crop: Crop
    displacement: float
    verification: _Verification

    @property
    def confidence(self) -> float:
        """The sigmoid of the plain mesh's latest logit."""
        return 1 / (1 + math.exp(-self.verification.plain_logit))

    @property
    def is_occluded(self) -> bool:
        """Whether an eye or the mouth is blank, or the evidence for the face has dropped."""
        return self.mesh_fit.has_blank_region or self.verification.has_low_evidence


def start_track(rgb: np.ndarray, detection: Crop) -> Track | None:
    """Return a new track for the crop `detection` of the image `rgb`, or None if it has no face."""
    landmarks, plain_logit = fit_plain_mesh(rgb, detection)
    if plain_logit < _MIN_PLAIN_LOGIT:
        return None
    track = _fit_track(rgb, Crop.from_landmarks(landmarks), None, force_verification=True)
    if track is None:
        return None
    # The second fit starts from the attention mesh's crop, as on every later frame.
    track = _fit_track(rgb, track.crop, track.verification, force_verification=False)
    if track is None or track.mesh_fit.logit < _MIN_INITIAL_ATTENTION_LOGIT:
        return None
    if track.verification.plain_logit < _CONFIDENT_PLAIN_LOGIT:
        # A false positive at one scale is seldom detected again at the detector's best scale.
        detections = detect_faces(rgb, track.crop.get_search_region())
        if not any(track.crop.is_same_face(other.crop) for other in detections):
            return None
    return track


def update_track(rgb: np.ndarray, track: Track, force_verification: bool) -> Track | None:
    """Return `track` updated to the next frame `rgb`, or None if its face has disappeared.

    If `force_verification` is true, the plain mesh runs even when the face looks unchanged.
    """
    updated = _fit_track(
        rgb, track.crop, track.verification, force_verification or track.is_occluded
    )
    if updated is None or updated.displacement <= _MAX_DISPLACEMENT:
        return updated
    refitted = _fit_track(rgb, updated.crop, track.verification, force_verification=True)
    if refitted is None:
        return None
    return replace(refitted, displacement=refitted.crop.compute_distance(track.crop))


def _fit_track(
    rgb: np.ndarray, crop: Crop, verification: _Verification | None, force_verification: bool
) -> Track | None:
    """Fit the attention mesh to `crop` of `rgb`; return the track, or None if there is no face.

    The previous `verification` is reused while it is valid, unless `force_verification` is true.
    """
    if not _MIN_CROP_SIDE <= crop.side <= _MAX_CROP_TO_IMAGE_RATIO * max(rgb.shape):
        return None
    mesh_fit = fit_attention_mesh(rgb, crop)
    if mesh_fit.logit < _MIN_ATTENTION_LOGIT:
        return None
    if verification is None or force_verification or not verification.is_valid_for(mesh_fit):
        verification = _verify_face(rgb, crop, mesh_fit, verification)
        if verification is None:
            return None
    next_crop = Crop.from_landmarks(mesh_fit.landmarks)
    return Track(mesh_fit, next_crop, next_crop.compute_distance(crop), verification)


def _verify_face(
    rgb: np.ndarray, crop: Crop, mesh_fit: MeshFit, previous: _Verification | None
) -> _Verification | None:
    """Run the plain mesh on `crop` of `rgb`; return the verification, or None if it is no face.

    `mesh_fit` is the attention mesh's fit to the same crop. The moving average of the evidence
    continues from `previous`, and is frozen while the face is occluded.
    """
    _, plain_logit = fit_plain_mesh(rgb, crop)
    if plain_logit < _MIN_PLAIN_LOGIT:
        return None
    thumbnail = mesh_fit.thumbnail
    contrast = float(np.abs(thumbnail - thumbnail.mean(axis=(0, 1))).mean())
    evidence = plain_logit + mesh_fit.logit
    average_evidence = evidence if previous is None else previous.average_evidence
    if evidence >= _MIN_EVIDENCE_FRACTION * average_evidence:
        rate = _EVIDENCE_INCREASE_RATE if evidence > average_evidence else _EVIDENCE_DECREASE_RATE
        average_evidence += rate * (evidence - average_evidence)
    return _Verification(mesh_fit, plain_logit, contrast, average_evidence)
