"""Lazy Dask arrays of stored artifacts, descriptors and kernel matrices."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.array.overlap import ensure_minimum_chunksize, overlap

from fera_dist.descriptors import Descriptor, compute_histograms
from fera_dist.errors import InputError, SetupError
from fera_dist.kernels import intersection_kernel
from fera_dist.store import ArtifactKey, CorruptArtifactError, Store, compute_digest

CHUNK_ROWS = 1024  # 100 MB of LGBP-TOP features

type ArtifactRows = tuple[ArtifactKey, np.ndarray]  # an artifact, and row indices into it


def open_stored_array(
    store: Store, chunks: Sequence[Sequence[ArtifactRows]], empty_array: np.ndarray
) -> da.Array:
    """Return a Dask array that concatenates rows of artifacts in `store`.

    Args:
        store: The store to read when the array is computed.
        chunks: For each Dask chunk, the artifacts and row indices that it consists of.
        empty_array: An array with no rows, which defines the row shape and the dtype.
    """
    if not chunks:
        return da.from_array(empty_array, chunks=-1)
    name = f"stored-{compute_digest(store.location, chunks)}"
    row_shape = empty_array.shape[1:]
    trailing_indices = (0,) * len(row_shape)
    graph = {
        (name, index, *trailing_indices): (partial(_read_chunk, store, chunk),)
        for index, chunk in enumerate(chunks)
    }
    row_counts = tuple(sum(len(row_indices) for _, row_indices in chunk) for chunk in chunks)
    chunk_sizes = (row_counts, *((length,) for length in row_shape))
    return da.Array(graph, name, chunk_sizes, meta=empty_array)


def _read_chunk(store: Store, chunk: Sequence[ArtifactRows]) -> np.ndarray:
    try:
        return np.concatenate([store.read(key)[row_indices] for key, row_indices in chunk])
    except CorruptArtifactError as error:
        with suppress(SetupError):  # the store may be read-only
            store.discard(error.key)  # so that the next extraction rebuilds it
        raise


def compute_histograms_lazily(frames: Any, descriptor: Descriptor, stride: int) -> da.Array:
    """Return `compute_histograms` of the Dask array `frames` (T, H, W), as a Dask array.

    Chunks overlap by the span of one window of `descriptor`, whose frames are `stride` apart.
    """
    frames = _to_dask_array(frames)
    empty_frames = np.empty((0, *frames.shape[1:]), frames.dtype)
    empty_histograms = compute_histograms(empty_frames, descriptor, stride=stride)
    if not len(frames):
        return da.from_array(empty_histograms, chunks=-1)
    overlap_depth = (descriptor.window - 1) * stride
    min_chunk_size = min(overlap_depth, len(frames))
    chunk_sizes = ensure_minimum_chunksize(min_chunk_size, _get_row_chunk_sizes(frames))
    frames = frames.rechunk((chunk_sizes, -1, -1))
    if overlap_depth and len(chunk_sizes) > 1:
        frames = overlap(frames, {0: overlap_depth}, "none", allow_rechunk=False)
    return da.map_blocks(
        partial(_compute_chunk_histograms, descriptor, stride, chunk_sizes),
        frames,
        drop_axis=2,
        chunks=(chunk_sizes, empty_histograms.shape[1:]),
        meta=empty_histograms,
    )


def _compute_chunk_histograms(
    descriptor: Descriptor,
    stride: int,
    chunk_sizes: Sequence[int],
    frames: np.ndarray,
    block_id: Any = None,
) -> np.ndarray:
    """Compute the histograms of the `frames` of chunk `block_id`, excluding its overlap."""
    chunk_index = block_id[0]
    leading_overlap = (descriptor.window - 1) * stride if chunk_index else 0
    frame_indices = leading_overlap + np.arange(chunk_sizes[chunk_index])
    return compute_histograms(frames, descriptor, frame_indices, stride)


def compute_intersection_lazily(X: Any, Y: Any | None) -> da.Array:
    """Return the `intersection_kernel` of `X` (n, d) and `Y` (m, d) as a tiled Dask array.

    Either may be a Dask array, and `Y` defaults to `X`.
    """
    arrays = [_to_dask_array(X), _to_dask_array(X if Y is None else Y)]
    empty_arrays = [np.empty((0, *array.shape[1:]), array.dtype) for array in arrays]
    empty_kernel = intersection_kernel(*empty_arrays)
    left, right = (array.rechunk((_get_row_chunk_sizes(array), -1)) for array in arrays)
    return da.blockwise(_compute_tile, "ij", left, "ik", right, "jk", meta=empty_kernel)


def _compute_tile(left_blocks: list[np.ndarray], right_blocks: list[np.ndarray]) -> np.ndarray:
    """Compute one kernel tile. Each list has one block, since the feature axis is one chunk."""
    (left,) = left_blocks
    (right,) = right_blocks
    return intersection_kernel(left, None if left is right else right)


def _to_dask_array(array_like: Any) -> da.Array:
    """Return `array_like` as a Dask array, or raise InputError if its shape is unknown."""
    array = da.asarray(array_like)
    if np.isnan(array.shape).any():
        raise InputError(
            f"The Dask array has shape {array.shape}; call its compute_chunk_sizes() first."
        )
    return array


def _get_row_chunk_sizes(array: da.Array) -> tuple[int, ...]:
    """Return the row chunk sizes of `array`, split at `CHUNK_ROWS` and without empty chunks."""
    sizes = [
        min(CHUNK_ROWS, size - start)
        for size in array.chunks[0]
        for start in range(0, size, CHUNK_ROWS)
    ]
    return tuple(sizes) or (0,)
