"""Validate that a model's arrays are consistent with each other and with its metadata.

Compiled loops do not check indices, and wrong arrays can have valid checksums. Each function
raises ValueError, TypeError, KeyError or IndexError.
"""

from collections.abc import Sequence

import numpy as np

from fera_dist.features import PrecomputedFeature
from fera_dist.geometry import MESH_POINTS
from fera_dist.model.scoring import TrainingFeatures
from fera_dist.model.svm import KernelSVM
from fera_dist.tracks.face_batch import OK, FaceBatch, FaceTable

MAX_MAGNITUDE = 1e20  # far above any fitted value
MAX_DEGREE = 10


def validate_training_features(training_features: TrainingFeatures, face_size: int) -> None:
    """Compare `training_features` with the features of a random face of `face_size` pixels."""
    feature = training_features.feature
    samples = training_features.samples
    for name, array in {"samples": samples, **training_features.transform}.items():
        _validate_range(f"the array {name} of {feature.kind}", array)
    if isinstance(feature, PrecomputedFeature):
        test_sample = np.zeros((1, samples.shape[1]), np.float32)
    else:
        with np.errstate(all="ignore"):
            extracted = feature.extract(_generate_random_face(face_size), np.zeros(1, int), 1)
            test_sample = feature.apply_transform(training_features.transform, extracted)
        _validate_range(f"a sample of {feature.kind}", test_sample)
    if (test_sample.shape, test_sample.dtype) != (samples[:1].shape, samples.dtype):
        raise ValueError(
            f"{feature.kind} gives {test_sample.shape[1]:,} values of {test_sample.dtype}, but its "
            f"training samples have {samples.shape[1]:,} of {samples.dtype}"
        )


def validate_svms(svms: Sequence[KernelSVM], training_features: Sequence[TrainingFeatures]) -> None:
    """Compare the coefficients, kernels and column masks of `svms` with `training_features`."""
    for svm in svms:
        if svm.coef.dtype.kind != "f":
            raise ValueError(f"coef has dtype {svm.coef.dtype}, not a floating-point one")
        _validate_range("coef", svm.coef)
        for term, features in zip(svm.terms, training_features, strict=True):
            kernel = term.kernel
            kind = features.feature.kind
            sample_count, column_count = features.samples.shape
            scalars = np.array([svm.intercept, term.gain, kernel.gamma])
            _validate_range("an SVM's intercept, gain or gamma", scalars)
            if svm.coef.shape != (sample_count,):
                raise ValueError(f"coef has shape {svm.coef.shape} for {sample_count:,} samples")
            has_valid_parameters = kernel.gamma > 0 and 1 <= kernel.degree <= MAX_DEGREE
            if kernel.name != features.feature.kernel or not has_valid_parameters:
                raise ValueError(f"{kind} cannot have {kernel}")
            mask = term.columns
            if mask is not None and (mask.shape, mask.dtype) != ((column_count,), bool):
                raise ValueError(f"the columns of {kind} are not {column_count:,} booleans")


def _generate_random_face(face_size: int) -> FaceBatch:
    rng = np.random.default_rng(0)
    return FaceBatch(
        FaceTable(np.zeros(1, int), np.full(1, OK), np.ones(1), np.ones((1, 4))),
        rng.uniform(0, face_size, (1, MESH_POINTS, 3)).astype(np.float32),
        rng.integers(256, size=(1, face_size, face_size), dtype=np.uint8),
        np.eye(2, 3, dtype=np.float32)[None],
    )


def _validate_range(name: str, array: np.ndarray) -> None:
    if array.dtype.kind != "f":
        return
    if not (array.min(initial=0) >= -MAX_MAGNITUDE and array.max(initial=0) <= MAX_MAGNITUDE):
        raise ValueError(
            f"{name} contains NaN or values outside [{-MAX_MAGNITUDE:g}, {MAX_MAGNITUDE:g}]"
        )
