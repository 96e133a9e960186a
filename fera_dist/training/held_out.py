"""The rows that a run scores, and which SVM of each fold has not seen them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

# A split names one SVM of a fold. That of inner fold i is i + 1.
OUTER = 0
UNSCORED = -1

# The name of each attribute in store format 1.
_STORED_NAMES = {
    "splits": "split",
    "item_index": "item",
    "tracklet_id": "run",
    "frame_rate": "rate",
    "labels": "labels",
    "subject_index": "person",
    "is_reference": "reference",
}


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """Every row of the items that are scored.

    Attributes:
        splits: (items, folds) the split of each fold whose SVM has not seen the item.
        item_index: (rows,) an index into `splits`.
        tracklet_id: (rows,) -1 without a usable face.
        frame_rate: (rows,) the frames a second of the row's clip.
        labels: (rows, targets) NaN where not coded, and for all but the primary face.
        subject_index: (rows,) the subject whose baseline applies.
        is_reference: (rows,) whether the row is one of that baseline's references.
    """

    splits: np.ndarray
    item_index: np.ndarray
    tracklet_id: np.ndarray
    frame_rate: np.ndarray
    labels: np.ndarray
    subject_index: np.ndarray
    is_reference: np.ndarray

    def get_row_splits(self, fold_index: int) -> np.ndarray:
        """Return each row's split in the fold `fold_index`."""
        return self.splits[self.item_index, fold_index]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the attributes under their stored names."""
        return {stored: getattr(self, name) for name, stored in _STORED_NAMES.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        """Return the rows that `to_arrays` gave `arrays` for."""
        return cls(**{name: arrays[stored] for name, stored in _STORED_NAMES.items()})
