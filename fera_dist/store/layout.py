"""The kinds of artifact and their keys. Each artifact is one Zarr array at ``<kind>/<digest>``."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

FORMAT_VERSION = 1


class ArtifactLayout(NamedTuple):
    """The axis names, data type and approximate uncompressed chunk size of one kind of artifact."""

    axes: tuple[str, ...]
    dtype: str | None  # None if it depends on the feature
    chunk_bytes: int


_ARCHIVE_LAYOUT = ArtifactLayout(("byte",), "uint8", 2**25)  # the bytes of one .npz file

# The kinds and the axis names are part of the stored format.
ARTIFACT_LAYOUTS = {
    "timelines": _ARCHIVE_LAYOUT,  # frame timestamps and seek points
    "tracks": ArtifactLayout(("row", "point", "xyz"), "float32", 2**20),
    "volumes": ArtifactLayout(("row", "y", "x"), "uint8", 2**20),
    "features": ArtifactLayout(("row", "feature"), None, 2**24),
    "rows": ArtifactLayout(("row", "feature"), None, 2**24),  # features of the training samples
    "kernels": ArtifactLayout(("row", "column"), "float64", 2**24),
    "plans": _ARCHIVE_LAYOUT,  # a fold's samples and labels, which are too large to send to tasks
    "views": _ARCHIVE_LAYOUT,  # a fitted feature's transform, and the transformed training samples
    "fits": _ARCHIVE_LAYOUT,  # SVMs
    "scores": ArtifactLayout(("row", "machine"), "float32", 2**24),
    "decisions": _ARCHIVE_LAYOUT,  # post-processing parameters
}


@dataclass(frozen=True)
class ArtifactKey:
    """The address of one artifact: its `kind`, and the `digest` of its inputs."""

    kind: str
    digest: str

    @classmethod
    def from_inputs(cls, kind: str, *inputs: Any) -> ArtifactKey:
        """Return the key of `kind` for `inputs`: data, settings and algorithm versions."""
        return cls(kind, compute_digest(*inputs))

    def __str__(self) -> str:
        return f"{self.kind}/{self.digest}"


def compute_digest(*inputs: Any) -> str:
    """Return a hash of `inputs` (JSON values, arrays and artifact keys) as 32 hex digits."""
    text = json.dumps(inputs, sort_keys=True, default=_convert_to_json_value)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _convert_to_json_value(value: Any) -> Any:
    if isinstance(value, ArtifactKey):
        return str(value)
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{type(value).__name__} cannot be hashed into an artifact key")
