"""A subset of the faces of one clip."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fera_dist.faces import SEGMENT_FRAMES
from fera_dist.tracks.clips import Clip


@dataclass(frozen=True, eq=False)
class FaceSelection:
    """Some usable faces of `clip`, in frame order.

    Attributes:
        clip: The clip.
        stride: The frame step within temporal windows.
        frame: (n,) each face's frame.
        face_index: (n,) each face's index among the rows of its frame.
    """

    clip: Clip
    stride: int
    frame: np.ndarray
    face_index: np.ndarray

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        return replace(self, frame=self.frame[index], face_index=self.face_index[index])

    def split_by_segment(self) -> Iterator[Self]:
        """Yield the faces of each segment that has any."""
        segments = self.frame // SEGMENT_FRAMES
        return (self[segments == segment] for segment in np.unique(segments))


def get_evenly_spaced_indices(length: int, max_count: int) -> np.ndarray:
    """Return at most `max_count` evenly spaced indices below `length`.

    >>> get_evenly_spaced_indices(10, 2).tolist(), get_evenly_spaced_indices(2, 10).tolist()
    ([2, 7], [0, 1])
    """
    count = min(max_count, length)
    return (2 * np.arange(count) + 1) * length // max(2 * count, 1)


def split_indices(indices: np.ndarray, arrays: list[np.ndarray]) -> list[np.ndarray]:
    """Return the elements of each of `arrays` that `indices` select in their concatenation.

    >>> split_indices(np.array([1, 2]), [np.array([5, 6]), np.array([7, 8])])
    [array([6]), array([7])]
    """
    ends = np.cumsum([len(array) for array in arrays])
    is_selected = np.zeros(ends[-1], bool)
    is_selected[indices] = True
    masks = np.split(is_selected, ends[:-1])
    return [array[mask] for array, mask in zip(arrays, masks, strict=True)]
