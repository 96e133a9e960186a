"""Block histograms of local binary patterns, counted by bit slicing without computing any code.

Each comparison with a neighbour gives one bit per pixel, and 512 such bits fill a vector. The mask
of the pixels with one code is the AND of eight vectors or their complements, and the code's count
is the population count of that mask. A vector's eight 64-bit lanes belong to eight different
blocks, so no sum crosses lanes.

A span is 16 consecutive pixels of one block row. A word is 64 bits, and so holds four spans.
"""

from functools import lru_cache
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from fera_dist._jit import inline, jit
from fera_dist._jit.vectors import (
    allocate_aligned,
    broadcast_scalar,
    compare_greater_equal,
    count_bits,
    load_vector,
    store_vector,
)
from fera_dist.descriptors.filtering import filter_frame
from fera_dist.descriptors.gabor import LANES, FilterPlan

_BLOCKS_PER_VECTOR = 8
_SPANS_PER_WORD = 4
_WORDS_PER_BATCH = 4  # counted together, to reduce the number of stores
_NIBBLE_STRIDE = _WORDS_PER_BATCH * _BLOCKS_PER_VECTOR
_NEIGHBOUR_COUNT = 18
# The neighbour of bits 0 to 7 in the planes XY, XT and YT, in the order of `_compare_neighbours`.
_PLANE_NEIGHBOURS = np.array(
    [[0, 1, 2, 3, 4, 5, 6, 7], [8, 9, 10, 3, 11, 12, 13, 7], [14, 9, 15, 5, 16, 12, 17, 1]]
)


class SpanLayout(NamedTuple):
    """The index of each span in a response buffer, and the index of its comparison bits.

    The pixels on the image's border have no code, and are not valid.
    """

    source_indices: np.ndarray  # (spans,) flat index into one image's response buffer
    target_indices: np.ndarray  # (spans,) index into `PatternBuffers.span_bits`
    valid_masks: np.ndarray  # (block groups, words, blocks per vector) uint64
    valid_counts: np.ndarray  # (blocks,) valid pixels


class PatternBuffers(NamedTuple):
    """The scratch buffers of `count_patterns`."""

    comparison_bits: np.ndarray  # (block groups, words, neighbours, blocks per vector) uint64
    span_bits: np.ndarray  # the same memory, as flat uint16
    nibble_masks: np.ndarray  # (low or high, 16 values, words per batch, blocks per vector)
    code_counts: np.ndarray  # (256, blocks per vector)


def compute_block_edges(size: int, grid: int) -> np.ndarray:
    """Return the `grid` + 1 edges that put pixel i of `size` in block ``i * grid // size``."""
    return (np.arange(grid + 1) * size + grid - 1) // grid


@lru_cache(maxsize=16)
def plan_spans(height: int, width: int, row_stride: int, grid: int) -> SpanLayout:
    """Divide the `grid` x `grid` blocks of a `height` x `width` image into spans.

    `row_stride` is the row length of the response buffer.
    """
    row_edges = compute_block_edges(height, grid).clip(1, height - 1)
    column_edges = compute_block_edges(width, grid)
    block_spans = []
    for block, (block_row, block_column) in enumerate(np.ndindex(grid, grid)):
        top, bottom = row_edges[block_row : block_row + 2]
        left, right = column_edges[block_column : block_column + 2]
        y, x = np.mgrid[top:bottom, left:right:LANES].reshape(2, -1)
        pixel_columns = x[:, None] + np.arange(LANES)
        is_valid = (pixel_columns >= 1) & (pixel_columns < min(right, width - 1))
        masks = is_valid @ (1 << np.arange(LANES))
        sources = (y + 1) * row_stride + x
        block_spans.append([sources, np.full(len(y), block), np.arange(len(y)), masks])
    sources, blocks, indices_in_block, masks = np.concatenate(block_spans, axis=1)

    batch_count = ceil((indices_in_block.max() + 1) / (_SPANS_PER_WORD * _WORDS_PER_BATCH))
    word_count = batch_count * _WORDS_PER_BATCH
    group_count = ceil(grid**2 / _BLOCKS_PER_VECTOR)
    groups, lanes = np.divmod(blocks, _BLOCKS_PER_VECTOR)
    words, indices_in_word = np.divmod(indices_in_block, _SPANS_PER_WORD)
    span_masks = np.zeros((group_count, word_count, _BLOCKS_PER_VECTOR, _SPANS_PER_WORD), np.uint16)
    span_masks[groups, words, lanes, indices_in_word] = masks
    target_words = (groups * word_count + words) * _NEIGHBOUR_COUNT * _BLOCKS_PER_VECTOR + lanes
    targets = target_words * _SPANS_PER_WORD + indices_in_word

    order = np.argsort(sources, kind="stable")
    return SpanLayout(
        source_indices=sources[order],
        target_indices=targets[order],
        valid_masks=span_masks.view(np.uint64)[..., 0].copy(),
        valid_counts=np.bincount(blocks, np.bitwise_count(masks), grid**2).astype(np.uint64),
    )


def allocate_pattern_buffers(spans: SpanLayout) -> PatternBuffers:
    """Allocate the scratch buffers for images with the layout `spans`."""
    shape = (*spans.valid_masks.shape[:2], _NEIGHBOUR_COUNT, _BLOCKS_PER_VECTOR)
    comparison_bits = allocate_aligned(shape, np.uint64)
    return PatternBuffers(
        comparison_bits=comparison_bits,
        span_bits=comparison_bits.view(np.uint16).ravel(),
        nibble_masks=allocate_aligned((2, 16, _WORDS_PER_BATCH, _BLOCKS_PER_VECTOR), np.uint64),
        code_counts=allocate_aligned((256, _BLOCKS_PER_VECTOR), np.uint64),
    )


@jit
def count_patterns(
    frames: np.ndarray,
    triples: np.ndarray,
    filtering: tuple[FilterPlan, np.ndarray, int],
    counting: tuple[SpanLayout, PatternBuffers, np.ndarray],
    out: np.ndarray,
) -> None:
    """Count the codes of the middle frame of each of `triples` (n, 3), for one frequency.

    `triples` indexes `frames`. `filtering` holds the frequency's plan, three response buffers and
    the index of its first filter. `counting` ends with the codes to count. `out` is (n, planes,
    filters, blocks, counters); a counter after those of the listed codes gets all other codes.
    A frame of the previous triple is not filtered again.
    """
    filter_plan, responses, first_filter = filtering
    spans, buffers, codes = counting
    cached_frames = np.full(3, -1)
    slots = np.zeros(3, np.int64)
    for i in range(len(triples)):
        for j in range(3):
            slots[j] = _find_slot(cached_frames, triples[i], triples[i, j])
            if cached_frames[slots[j]] != triples[i, j]:
                cached_frames[slots[j]] = triples[i, j]
                filter_frame(frames[triples[i, j]], filter_plan, responses[slots[j]])
        for orientation in range(responses.shape[1]):
            images = (
                responses[slots[0], orientation],
                responses[slots[1], orientation],
                responses[slots[2], orientation],
            )
            _compare_neighbours(images, out.shape[1] > 1, spans, buffers.span_bits)
            for plane in range(out.shape[1]):
                histograms = out[i, plane, first_filter + orientation]
                _count_codes(_PLANE_NEIGHBOURS[plane], spans, buffers, codes, histograms)


@inline
def _find_slot(cached_frames: np.ndarray, triple: np.ndarray, frame: int) -> int:
    """Return the slot of `frame` in `cached_frames`, or else a slot that `triple` does not need."""
    free_slot = 0
    for slot in range(3):
        cached_frame = cached_frames[slot]
        if cached_frame == frame:
            return slot
        if cached_frame != triple[0] and cached_frame != triple[1] and cached_frame != triple[2]:
            free_slot = slot
    return free_slot


@inline
def _compare_neighbours(images: Any, is_temporal: bool, spans: SpanLayout, out: np.ndarray) -> None:
    """Write the bits ``neighbour >= centre`` of every span and neighbour to `out`.

    `images` holds the previous, current and following response. The 8 spatial neighbours come
    first; the 10 in the other two images are compared only if `is_temporal`.
    """
    previous, current, following = images
    row = current.shape[1]  # the offset of the pixel below
    neighbour_stride = np.uint64(_SPANS_PER_WORD * _BLOCKS_PER_VECTOR)
    for i in range(len(spans.source_indices)):
        source = spans.source_indices[i]
        target = np.uint64(spans.target_indices[i])
        centre = load_vector(current, source)
        for offset in (-row - 1, -row, -row + 1, 1, row + 1, row, row - 1, -1):
            out[target] = compare_greater_equal(load_vector(current, source + offset), centre)
            target += neighbour_stride
        if is_temporal:
            for offset in (-1, 0, 1):
                out[target] = compare_greater_equal(load_vector(previous, source + offset), centre)
                target += neighbour_stride
            for offset in (1, 0, -1):
                out[target] = compare_greater_equal(load_vector(following, source + offset), centre)
                target += neighbour_stride
            for offset in (-row, row):
                out[target] = compare_greater_equal(load_vector(previous, source + offset), centre)
                target += neighbour_stride
            for offset in (row, -row):
                out[target] = compare_greater_equal(load_vector(following, source + offset), centre)
                target += neighbour_stride


@inline
def _count_codes(
    neighbours: np.ndarray,
    spans: SpanLayout,
    buffers: PatternBuffers,
    codes: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` (blocks, counters) with the counts of `codes` in the plane of `neighbours` (8,).

    The mask of a code is the AND of the masks of its low and its high nibble.
    """
    bits = buffers.comparison_bits
    masks = buffers.nibble_masks
    code_counts = buffers.code_counts
    word_count = bits.shape[1]
    for group in range(len(bits)):
        for k in range(len(codes)):
            store_vector(code_counts, k * _BLOCKS_PER_VECTOR, broadcast_scalar(np.uint64(0)))
        for first_word in range(group * word_count, (group + 1) * word_count, _WORDS_PER_BATCH):
            for word in range(_WORDS_PER_BATCH):
                source = (first_word + word) * _NEIGHBOUR_COUNT * _BLOCKS_PER_VECTOR
                valid = load_vector(spans.valid_masks, (first_word + word) * _BLOCKS_PER_VECTOR)
                for half in range(2):
                    bit0 = load_vector(bits, source + neighbours[4 * half] * _BLOCKS_PER_VECTOR)
                    bit1 = load_vector(bits, source + neighbours[4 * half + 1] * _BLOCKS_PER_VECTOR)
                    bit2 = load_vector(bits, source + neighbours[4 * half + 2] * _BLOCKS_PER_VECTOR)
                    bit3 = load_vector(bits, source + neighbours[4 * half + 3] * _BLOCKS_PER_VECTOR)
                    index = 16 * half * _NIBBLE_STRIDE + word * _BLOCKS_PER_VECTOR
                    _split_mask(masks, index, valid & ~bit2 & ~bit3, bit0, bit1)
                    _split_mask(masks, index + 4 * _NIBBLE_STRIDE, valid & bit2 & ~bit3, bit0, bit1)
                    _split_mask(masks, index + 8 * _NIBBLE_STRIDE, valid & ~bit2 & bit3, bit0, bit1)
                    _split_mask(masks, index + 12 * _NIBBLE_STRIDE, valid & bit2 & bit3, bit0, bit1)
            for k in range(len(codes)):
                low = (codes[k] & 15) * _NIBBLE_STRIDE
                high = (16 + (codes[k] >> 4)) * _NIBBLE_STRIDE
                total = load_vector(code_counts, k * _BLOCKS_PER_VECTOR)
                for offset in range(0, _NIBBLE_STRIDE, _BLOCKS_PER_VECTOR):
                    code_mask = load_vector(masks, low + offset) & load_vector(masks, high + offset)
                    total = total + count_bits(code_mask)
                store_vector(code_counts, k * _BLOCKS_PER_VECTOR, total)
        for lane in range(min(_BLOCKS_PER_VECTOR, len(out) - group * _BLOCKS_PER_VECTOR)):
            block = group * _BLOCKS_PER_VECTOR + lane
            histogram = out[block]
            unlisted_count = spans.valid_counts[block]
            for k in range(len(codes)):
                histogram[k] = code_counts[k, lane]
                unlisted_count -= code_counts[k, lane]
            if len(histogram) > len(codes):
                histogram[-1] = unlisted_count


@inline
def _split_mask(nibble_masks: np.ndarray, index: int, mask: Any, bit0: Any, bit1: Any) -> None:
    """Split `mask` by the four values of `bit0` and `bit1`, into `nibble_masks` from `index` on."""
    store_vector(nibble_masks, index, mask & ~bit0 & ~bit1)
    store_vector(nibble_masks, index + _NIBBLE_STRIDE, mask & bit0 & ~bit1)
    store_vector(nibble_masks, index + 2 * _NIBBLE_STRIDE, mask & ~bit0 & bit1)
    store_vector(nibble_masks, index + 3 * _NIBBLE_STRIDE, mask & bit0 & bit1)
