"""SEMAINE, as in FERA 2015: videos with ELAN annotations, and no subject IDs."""

import math

import numpy as np

from fera_dist.datasets.aus import parse_au_name
from fera_dist.datasets.cells import MAX_FRAME_NUMBER
from fera_dist.datasets.elan import ElanDocument
from fera_dist.datasets.importers.alignment import read_timestamps
from fera_dist.datasets.importers.file_index import VIDEO_BY_DIRECTORY, FileIndex
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.parsing import read_matrix, validate_integers
from fera_dist.errors import InputError

_ELAN_PATTERN = r"(rec\d+)/[^/]+\.eaf"
_RANGE_PATTERN = r"(rec\d+)\.txt"
_AUS = ("AU02", "AU12", "AU17", "AU25", "AU28", "AU45")
_FRAME_RATE = 50
_FRAME_EPSILON = 1e-6  # keeps 0.58 * 50 from being rounded down to 28


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the video `key`, with NaN labels outside its coded range of frames."""
    video_path = index.require_file(VIDEO_BY_DIRECTORY, key, "video")
    range_path = index.require_file(
        _RANGE_PATTERN, key, f"{key}.txt with the first and last coded frame"
    )
    range_values = read_matrix(range_path)
    validate_integers(range_path, range_values, range(MAX_FRAME_NUMBER))
    coded_range = range_values.astype(int).ravel()
    document = ElanDocument(index.require_file(_ELAN_PATTERN, key, "ELAN file"), video_path)
    timestamps = read_timestamps(video_path)
    frame_count = len(timestamps)
    if len(coded_range) != 2 or coded_range[0] > min(coded_range[1], frame_count - 1):
        raise InputError(f"{range_path} does not give a first and a last frame within the video.")
    if not math.isclose(timestamps[-1] * _FRAME_RATE, frame_count - 1, rel_tol=0.01, abs_tol=1):
        raise InputError(
            f"{video_path} is not at {_FRAME_RATE} frames per second; use it as it was distributed."
        )
    first_frame, last_frame = coded_range
    if last_frame >= frame_count:
        index.add_note("The coded range exceeds the video, and was truncated", key)
    labels = _convert_tiers(document, frame_count)
    for values in labels.values():
        values[:first_frame] = np.nan
        values[last_frame + 1 :] = np.nan
    return ImportedItem(video_path, labels=labels)


def _convert_tiers(document: ElanDocument, frame_count: int) -> dict[str, np.ndarray]:
    """Return the presence, (frame_count,), of each of `_AUS` that has a tier in `document`."""
    labels: dict[str, np.ndarray] = {}
    for tier in document.tiers:
        au = parse_au_name(tier.get("TIER_ID", ""))
        if au not in _AUS:
            continue
        values = labels.setdefault(au, np.zeros(frame_count))
        for annotation in tier.iterfind("ANNOTATION/*"):
            first_frame, last_frame = (
                int(np.clip(seconds * _FRAME_RATE + _FRAME_EPSILON, 0, frame_count))
                for seconds in document.get_span(annotation)
            )
            values[first_frame : last_frame + 1] = 1
    return labels


SEMAINE = Layout(
    name="semaine",
    subject_prefix="semaine",
    item_pattern=_ELAN_PATTERN,
    example_path="SEMAINE-Sessions/rec1/rec1.eaf",
    read_item=_read_item,
    conventions=(
        "The challenge's 6 AUs were imported, between the first and last coded frame.",
        "A time t lies in frame floor(50 t), counted from 0; an interval includes both its ends.",
    ),
)
