"""GEMEP-FERA: videos with one line of labels per frame, and no subject IDs."""

from fera_dist.datasets.importers.file_index import (
    VIDEO_BY_DIRECTORY,
    VIDEO_BY_STEM,
    FileIndex,
)
from fera_dist.datasets.importers.label_table import LabelTable
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.errors import InputError

_LABEL_PATTERN = r"([^/]+)-au\.dat"
_AU_NUMBERS = (1, 2, 4, 6, 7, 10, 12, 15, 17, 18, 25, 26)


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the video `key`. AU n is in column n, counting from 1, and speech is in the last."""
    label_path = index.require_file(_LABEL_PATTERN, key, "label file")
    video_path = index.find_file(VIDEO_BY_STEM, key)
    if video_path is None:
        video_path = index.require_file(VIDEO_BY_DIRECTORY, key, "video")
    table = LabelTable(index, key, label_path)
    column_count = table.values.shape[1]
    if column_count <= max(_AU_NUMBERS):
        raise InputError(f"{label_path} has {column_count} columns, too few for AU26 and speech.")
    column_indices = {f"AU{number:02d}": number - 1 for number in _AU_NUMBERS} | {"speech": -1}
    values = table.get_integers(list(column_indices.values()), range(2))
    frame_count = table.count_frames(video_path)
    labels = dict(zip(column_indices, values[:frame_count].T, strict=True))
    return ImportedItem(video_path, labels=labels)


GEMEP_FERA = Layout(
    name="gemep-fera",
    subject_prefix="gemep",
    item_pattern=_LABEL_PATTERN,
    example_path="train/train_001/train_001-au.dat",
    read_item=_read_item,
    conventions=(
        "The challenge's 12 AUs were imported. Speech frames are marked, and keep their labels.",
    ),
)
