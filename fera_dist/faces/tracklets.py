"""Linking of face boxes into tracklets: sequences of consecutive frames that show one face."""

import numpy as np

from fera_dist._jit import inline, jit
from fera_dist.errors import InputError

_MIN_IOU = 0.3  # intersection over union


def find_runs(ticks: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return the tracklet id of each row, numbered from 0 by first appearance.

    A row is a face, with its frame number in the sorted (n,) `ticks` and its x, y, width and height
    in the (n, 4) `boxes`. It is linked to a row of the previous tick if each is the other's best
    overlap. Links depend on nothing else, so a chunk of a clip gets the same links as the whole
    clip. A box with NaN is never linked.

    >>> find_runs(np.array([0, 1, 3]), np.array([[0, 0, 9, 9], [1, 0, 9, 9], [1, 0, 9, 9]]))
    array([0, 0, 1])
    """
    ticks = np.array(ticks, np.int64)
    boxes = np.array(boxes, float, order="C")
    if ticks.ndim != 1 or boxes.shape != (len(ticks), 4) or (np.diff(ticks) < 0).any():
        raise InputError(
            f"Cannot link ticks {ticks.shape} and boxes {boxes.shape}; "
            "pass n ticks in ascending order and (n, 4) boxes."
        )
    tracklet_ids = np.empty(len(ticks), np.int64)
    _link_boxes(ticks, boxes, tracklet_ids)
    return tracklet_ids


@inline
def _find_best_overlap(boxes: np.ndarray, row: int, start: int, stop: int) -> int:
    """Return the row in [`start`, `stop`) of `boxes` with the highest IoU with `row`.

    Return -1 if no IoU exceeds `_MIN_IOU`.
    """
    x, y, width, height = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
    best_row = -1
    best_iou = _MIN_IOU
    for other_row in range(start, stop):
        other_box = boxes[other_row]
        overlap_width = min(x + width, other_box[0] + other_box[2]) - max(x, other_box[0])
        overlap_height = min(y + height, other_box[1] + other_box[3]) - max(y, other_box[1])
        intersection = overlap_width * overlap_height
        iou = intersection / (width * height + other_box[2] * other_box[3] - intersection)
        if overlap_width > 0 and overlap_height > 0 and iou > best_iou:
            best_row = other_row
            best_iou = iou
    return best_row


@jit
def _link_boxes(ticks: np.ndarray, boxes: np.ndarray, tracklet_ids: np.ndarray) -> None:
    """Write the result of `find_runs` for `ticks` and `boxes` into `tracklet_ids`."""
    # The current frame has the rows [start, stop), and the previous one [previous_start, start).
    previous_start = 0
    start = 0
    stop = 0
    tracklet_count = 0
    while start < len(ticks):
        while stop < len(ticks) and ticks[stop] == ticks[start]:
            stop += 1
        if ticks[previous_start] != ticks[start] - 1:
            previous_start = start  # after a gap, no rows can be linked
        for row in range(start, stop):
            previous_row = _find_best_overlap(boxes, row, previous_start, start)
            if previous_row >= 0 and _find_best_overlap(boxes, previous_row, start, stop) == row:
                tracklet_ids[row] = tracklet_ids[previous_row]
            else:
                tracklet_ids[row] = tracklet_count
                tracklet_count += 1
        previous_start = start
        start = stop
