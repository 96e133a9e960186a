"""The Zarr store: a cache of artifacts, each addressed by a digest of its inputs."""

from fera_dist.store.artifacts import CorruptArtifactError, Store, StoredArray
from fera_dist.store.documents import Metadata
from fera_dist.store.layout import ArtifactKey, compute_digest

__all__ = [
    "ArtifactKey",
    "CorruptArtifactError",
    "Metadata",
    "Store",
    "StoredArray",
    "compute_digest",
]
