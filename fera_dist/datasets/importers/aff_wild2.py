"""Aff-Wild2: videos with one line of labels per frame and face, and no subject IDs."""

import re

from fera_dist.datasets.aus import parse_au_name
from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.importers.file_index import EXTRA_DIRECTORY, VIDEO_BY_STEM, FileIndex
from fera_dist.datasets.importers.label_table import LabelTable
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.errors import InputError

_LABEL_PATTERN = (
    rf"AU_(?:Set|Detection_Challenge)/{EXTRA_DIRECTORY}(Train|Validation|Training)_Set/([^/]+)\.txt"
)


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the item `key`. A suffix `_left` or `_right` selects one of two faces in a video."""
    split, label_stem = key.split("/")
    label_path = index.require_file(_LABEL_PATTERN, key, "label file")
    video_stem = re.sub("_(left|right)$", "", label_stem)
    video_path = index.find_file(VIDEO_BY_STEM, label_stem)
    if video_path is None:
        video_path = index.require_file(VIDEO_BY_STEM, video_stem, "video")
    header, table = LabelTable.read_with_header(index, key, label_path)
    aus = [au for cell in header if (au := parse_au_name(cell))]
    if len(set(aus)) < len(header):
        raise InputError(
            f"{label_path}: the header {quote_text(','.join(header))} is not a list of AUs."
        )
    values = table.get_integers(slice(None), range(2), unknown_code=-1)
    frame_count = table.count_frames(video_path)
    item = ImportedItem(
        video_path,
        fold="validation" if split == "validation" else "train",
        labels=dict(zip(aus, values[:frame_count].T, strict=True)),
    )
    if video_stem != label_stem:
        item.face = "left" if label_stem.endswith("left") else "right"
    return item


AFF_WILD2 = Layout(
    name="aff-wild2",
    subject_prefix="affwild",
    item_pattern=_LABEL_PATTERN,
    example_path="AU_Detection_Challenge/Train_Set/video1.txt",
    read_item=_read_item,
    conventions=("-1 is not coded. The folds are the challenge's training and validation sets.",),
)
