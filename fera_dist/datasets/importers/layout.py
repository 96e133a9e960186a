"""The declaration of a database's layout, and the item that its reader returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from fera_dist.datasets.aus import FACSCode
from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.datasets.items import FaceRule


@dataclass
class ImportedItem:
    """One video, photo or image sequence of a database, with its labels.

    Attributes:
        path: The video, the photo, or the directory of `images`.
        subject: The subject's ID in the database.
        images: A sequence's files by ascending image number. Frame indices count these files,
            regardless of gaps in the numbers.
        labels: One value per frame for each label, with NaN for not coded.
        frame_codes: A complete FACS code, or None, for each frame. An AU that a code omits is
            absent if the database lists that AU anywhere else.
        photo_code: The complete FACS code of a photo.
    """

    path: Path
    subject: str | None = None
    emotion: str | None = None
    fold: str | None = None
    is_neutral: bool = False
    face: FaceRule = "largest"
    images: dict[int, Path] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    frame_codes: list[FACSCode | None] = field(default_factory=list)
    photo_code: FACSCode | None = None

    @classmethod
    def from_images(
        cls, images: dict[int, Path], subject: str, labels: dict[str, np.ndarray]
    ) -> Self:
        """Return the item for the sequence `images`, which share one directory."""
        return cls(images[min(images)].parent, subject, images=images, labels=labels)

    @property
    def has_item_labels(self) -> bool:
        """Whether a label applies to the whole item, rather than to single frames."""
        return bool(self.emotion) or self.photo_code is not None

    @property
    def segment_starts(self) -> list[int]:
        """The first frame index of each segment of consecutive image numbers; [0] for a video."""
        gap_indices = np.flatnonzero(np.diff(list(self.images)) > 1)
        return [0, *(gap_indices + 1).tolist()]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to find and read the items of one database.

    Attributes:
        name: The format's name on the command line.
        subject_prefix: The prefix of its subject IDs. Databases that share subjects share it.
        item_pattern: Matches the end of a path of each item. Its groups form the item's key.
        example_path: A path that `item_pattern` matches, for error messages.
        read_item: Returns the item with a key, or None to exclude that item.
        conventions: Sentences that every report of this database includes.
        frame_rate: The frames per second of its image sequences.
        folds: The subjects of each standard fold, separated by spaces.
    """

    name: str
    subject_prefix: str
    item_pattern: str
    example_path: str
    read_item: Callable[[FileIndex, str], ImportedItem | None]
    conventions: tuple[str, ...] = ()
    frame_rate: float | None = None
    folds: Mapping[str, str] = field(default_factory=dict)
