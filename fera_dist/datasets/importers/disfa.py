"""DISFA and DISFA+: one file of intensities for each AU. The databases share nine subjects."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from fera_dist.datasets.importers.alignment import (
    align_values,
    read_timestamps,
    validate_frame_count,
)
from fera_dist.datasets.importers.file_index import (
    EXTRA_DIRECTORY,
    IMAGE_SUFFIX,
    FileIndex,
    get_unique_file,
    group_by_last_number,
)
from fera_dist.datasets.importers.label_table import LabelTable, get_intensities_by_frame
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.parsing import read_lines
from fera_dist.errors import InputError

_LABEL_PATTERN = r"(SN\d{3})_au\d{1,2}\.txt"
_VIDEO_TEMPLATE = r"[^/]*%s[^/]*(SN\d{3})[^/]*\.(?:avi|mp4)"  # %s is the camera
_IMAGE_PATTERN = rf"(SN\d{{3}})/\d+{IMAGE_SUFFIX}"
_PLUS_LABEL_PATTERN = r"(SN\d{3})/([^/]+)/AU\d{1,2}\.txt"
_PLUS_IMAGE_PATTERN = rf"Images/{EXTRA_DIRECTORY}(SN\d{{3}})/([^/]+)/\d+{IMAGE_SUFFIX}"
# A line of DISFA+ starts with the name of an image, which is replaced by its number.
_PLUS_IMAGE_NAME = re.compile(r"^[^\s,]*?(\d+)\.[a-z]+(?=[\s,])", re.IGNORECASE)
_FOLDS = {
    "1": "SN001 SN002 SN009 SN010 SN016 SN026 SN027 SN030 SN032",
    "2": "SN006 SN011 SN012 SN013 SN018 SN021 SN024 SN028 SN031",
    "3": "SN003 SN004 SN005 SN007 SN008 SN017 SN023 SN025 SN029",
}
_MIN_PRESENT_INTENSITY = 2
_PRESENCE_CONVENTION = "An AU is present from intensity 2, and absent at 0 and 1."

type _Intensities = dict[int, dict[int, float]]  # by AU number, then by frame number


def _read_disfa_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the DISFA subject `key`, from a video if there is one, or else from images."""
    intensities: _Intensities = {}
    for au_number, path in _find_label_files(index, _LABEL_PATTERN, key).items():
        table = LabelTable(index, key, path, column_count=2)
        intensities[au_number] = get_intensities_by_frame(table, first_frame=1)
    label_count = max((max(frames, default=0) for frames in intensities.values()), default=0)
    video_path = _find_video(index, key)
    if video_path is None:
        return _read_extracted_images(index, key, intensities, label_count)
    frame_count = len(read_timestamps(video_path))
    validate_frame_count(index, key, label_count, frame_count)
    labels = _build_labels(intensities, range(1, frame_count + 1))
    return ImportedItem(video_path, key.upper(), labels=labels)


def _find_video(index: FileIndex, key: str) -> Path | None:
    """Return the video of subject `key` from the left camera, else the right, else any."""
    for camera in ("Left", "Right", ""):
        if video_path := index.find_file(_VIDEO_TEMPLATE % camera, key):
            index.add_note(f"Used the {camera.lower() or 'only'} camera", key)
            return video_path
    return None


def _read_extracted_images(
    index: FileIndex, key: str, intensities: _Intensities, label_count: int
) -> ImportedItem:
    """Return the DISFA subject `key` from images, whose numbers may start at 0 or 1."""
    if not index.list_files(_IMAGE_PATTERN, key):
        raise InputError(f"found no video, such as LeftVideo{key.upper()}_comp.avi.")
    images = index.require_images(_IMAGE_PATTERN, key)
    first_number = min(images)
    if first_number > 1 or (first_number == 1 and max(images) != label_count):
        raise InputError("cannot determine whether its images count from 0 or 1; use the video.")
    frame_numbers = [image_number + 1 - first_number for image_number in images]
    validate_frame_count(index, key, label_count, frame_numbers[-1])
    index.add_note(f"Used extracted images, with image {first_number} as the labels' frame 1", key)
    return ImportedItem.from_images(images, key.upper(), _build_labels(intensities, frame_numbers))


def _read_plus_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the DISFA+ trial `key`."""
    images = index.require_images(_PLUS_IMAGE_PATTERN, key)
    intensities: _Intensities = {}
    for au_number, path in _find_label_files(index, _PLUS_LABEL_PATTERN, key).items():
        lines = [(number, _PLUS_IMAGE_NAME.sub(r"\1", line)) for number, line in read_lines(path)]
        table = LabelTable(index, key, path, column_count=2, lines=lines)
        intensities[au_number] = get_intensities_by_frame(table, first_frame=0)
    if any(frames.keys() - images.keys() for frames in intensities.values()):
        index.add_note("Some coded frames have no image", key)
    return ImportedItem.from_images(images, key[:5].upper(), _build_labels(intensities, images))


def _find_label_files(index: FileIndex, pattern: str, key: str) -> dict[int, Path]:
    """Return the files that match `pattern` with `key`, by AU number, except AU 0."""
    paths_by_au = group_by_last_number(index.list_files(pattern, key))
    return {
        au_number: path
        for au_number, paths in sorted(paths_by_au.items())
        if au_number != 0 and (path := get_unique_file(paths))
    }


def _build_labels(intensities: _Intensities, frame_numbers: Iterable[int]) -> dict[str, np.ndarray]:
    """Return the presence and the intensity of each AU in `intensities` at `frame_numbers`."""
    labels = {}
    for au_number, intensity_by_frame in intensities.items():
        values = align_values(frame_numbers, intensity_by_frame)
        is_present = values >= _MIN_PRESENT_INTENSITY
        labels[f"AU{au_number:02d}"] = np.where(np.isnan(values), np.nan, is_present)
        labels[f"AU{au_number:02d}_r"] = values
    return labels


DISFA = Layout(
    name="disfa",
    subject_prefix="disfa",
    item_pattern=_LABEL_PATTERN,
    example_path="ActionUnit_Labels/SN001/SN001_au1.txt",
    read_item=_read_disfa_item,
    conventions=(_PRESENCE_CONVENTION,),
    frame_rate=20,
    folds=_FOLDS,
)
DISFA_PLUS = Layout(
    name="disfa+",
    subject_prefix="disfa",
    item_pattern=_PLUS_LABEL_PATTERN,
    example_path="Labels/SN001/A1_AU1_TrailNo_1/AU4.txt",
    read_item=_read_plus_item,
    conventions=(
        _PRESENCE_CONVENTION,
        "These subjects are also in DISFA, and keep its subject IDs and folds.",
    ),
    frame_rate=20,
    folds=_FOLDS,
)
