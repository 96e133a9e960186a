"""The kernel stage: store tiles of the Gram matrices that are the same in all folds."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from fera_dist.errors import InputError
from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.features import Feature
from fera_dist.kernels import BaseOperation, compute_pairwise, get_base_operation
from fera_dist.stages.features import BlockKeys
from fera_dist.store import ArtifactKey, Store


def compute_kernel_tiles(
    executor: Executor, features: Sequence[Feature], feature_blocks: Sequence[BlockKeys]
) -> None:
    """Store the upper triangle of the base Gram matrix of each feature that no fold changes.

    `feature_blocks` has the artifacts of the training samples for each of `features`.
    """
    tasks = []
    for feature, block_keys in zip(features, feature_blocks, strict=True):
        if feature.is_fitted or feature.select:
            continue
        operation = get_base_operation(feature.kernel)
        for row_block, column_block in combinations_with_replacement(block_keys, 2):
            args = (executor.store, operation, row_block, column_block)
            key = _get_tile_key(operation, row_block, column_block)
            cost = 1 if row_block == column_block else 2  # a diagonal tile is symmetric
            tasks.append(Task(_compute_tile, args, (key,), cost))
    executor.run_stage("Computing kernels", tasks)


def _get_tile_key(
    operation: BaseOperation, row_block: ArtifactKey, column_block: ArtifactKey
) -> ArtifactKey:
    return ArtifactKey.from_inputs("kernels", operation, row_block, column_block)


def _compute_tile(
    store: Store, operation: BaseOperation, row_block: ArtifactKey, column_block: ArtifactKey
) -> None:
    X = store.read(row_block)
    Y = None if row_block == column_block else store.read(column_block)
    if Y is not None and X.shape[1] != Y.shape[1]:
        raise InputError(f"Samples of {X.shape[1]} and {Y.shape[1]} values cannot be compared.")
    tile = np.ascontiguousarray(compute_pairwise(X, Y, operation))
    store.write(_get_tile_key(operation, row_block, column_block), tile)


def read_base_gram_matrix(
    store: Store, operation: BaseOperation, block_keys: BlockKeys, sample_mask: np.ndarray
) -> np.ndarray:
    """Assemble the base Gram matrix of the samples in `sample_mask` from the stored tiles."""
    block_ends = np.cumsum([store.open(key).shape[0] for key in block_keys])
    masks = np.split(sample_mask, block_ends[:-1])
    edges = np.cumsum([0, *map(np.count_nonzero, masks)])
    matrix = np.empty((edges[-1], edges[-1]))
    for i, j in combinations_with_replacement(range(len(block_keys)), 2):
        tile = store.read(_get_tile_key(operation, block_keys[i], block_keys[j]))
        tile = tile.compress(masks[i], 0).compress(masks[j], 1)
        matrix[edges[i] : edges[i + 1], edges[j] : edges[j + 1]] = tile
        matrix[edges[j] : edges[j + 1], edges[i] : edges[i + 1]] = tile.T
    return matrix
