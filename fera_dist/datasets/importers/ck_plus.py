"""CK+: image sequences, with a FACS file and an emotion file for the peak image."""

import re
from pathlib import Path

import numpy as np

from fera_dist.datasets.aus import get_label_names, get_label_value
from fera_dist.datasets.importers.facs_files import read_facs_file
from fera_dist.datasets.importers.file_index import (
    IMAGE_SUFFIX,
    FileIndex,
    get_unique_file,
    parse_last_number,
)
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.parsing import read_matrix, validate_integers
from fera_dist.errors import InputError

_IMAGE_PATTERN = rf"(S\d{{3}})/(\d{{3}})/S\d{{3}}_\d{{3}}_\d+{IMAGE_SUFFIX}"
_LABEL_TEMPLATE = r"(S\d{3})_(\d{3})_\d+_%s\.txt"  # %s is "facs" or "emotion"
_SEQUENCE_DIRECTORY = re.compile(r"/(s\d{3}/\d{3})(?:/\d{3})?$")
_EMOTIONS = ("neutral", "anger", "contempt", "disgust", "fear", "happiness", "sadness", "surprise")


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the sequence `key`, with AUs coded in its peak frame only."""
    images = index.require_images(_IMAGE_PATTERN, key)
    image_numbers = np.array(list(images))
    item = ImportedItem.from_images(images, key[:4].upper(), labels={})
    facs_path = _find_label_file(index, key, "facs")
    emotion_path = _find_label_file(index, key, "emotion")
    peak_number = _get_peak_number(index, key, facs_path, images) if facs_path else max(images)
    is_apex = image_numbers == peak_number
    if facs_path:
        with index.record_errors("The AUs are not coded in", key):
            code, is_complete = read_facs_file(index, key, facs_path, column_count=2)
            if is_complete:
                item.frame_codes = [code if is_peak else None for is_peak in is_apex]
            else:
                for name in get_label_names([code]):
                    item.labels[name] = np.where(is_apex, get_label_value(code, name), np.nan)
    if emotion_path:
        with index.record_errors("The emotion is not coded in", key):
            item.emotion = _read_emotion(emotion_path)
    if item.frame_codes or item.labels or item.emotion:
        item.labels["apex"] = is_apex
        item.labels["neutral"] = (image_numbers <= 1) & ~is_apex
    return item


def _find_label_file(index: FileIndex, key: str, kind: str) -> Path | None:
    """Return the `kind` ("facs" or "emotion") label file of the sequence `key`, or None."""
    return get_unique_file(index.compute_once(_group_label_files, kind).get(key, []))


def _group_label_files(index: FileIndex, kind: str) -> dict[str, list[Path]]:
    """Return the `kind` label files by sequence key.

    A file whose name contradicts its directory is used only if it fits the directory's sequence
    and does not fit the named sequence.
    """
    pattern = _LABEL_TEMPLATE % kind
    paths_by_key: dict[str, list[Path]] = {}
    misnamed_files = []
    for name_key in index.list_keys(pattern):
        for path in index.list_files(pattern, name_key):
            match = _SEQUENCE_DIRECTORY.search(path.parent.as_posix().lower())
            if match and match[1] != name_key:
                misnamed_files.append((path, match[1], name_key))
            else:
                paths_by_key.setdefault(name_key, []).append(path)
    labelled_keys = set(paths_by_key)
    for path, directory_key, name_key in misnamed_files:
        image_number = parse_last_number(path.name)
        matching_keys = [
            key
            for key in (directory_key, name_key)
            if key not in labelled_keys and _is_last_image(index, key, image_number)
        ]
        if matching_keys == [directory_key]:
            paths_by_key.setdefault(directory_key, []).append(path)
            note = f"{path.name} was applied to the sequence of its directory"
        else:
            note = f"Ignored {path.name}, whose name contradicts its directory"
        index.add_note(note, directory_key)
    return paths_by_key


def _is_last_image(index: FileIndex, key: str, image_number: int) -> bool:
    """Return whether the sequence `key` ends at `image_number`."""
    numbers = [parse_last_number(path.name) for path in index.list_files(_IMAGE_PATTERN, key)]
    return image_number == max(numbers, default=None)


def _get_peak_number(index: FileIndex, key: str, path: Path, images: dict[int, Path]) -> int:
    """Return the number of the image that `path` codes. CK+ codes each sequence's last image."""
    image_number = parse_last_number(path.name)
    if image_number in images:
        return image_number
    if image_number != max(images) + 1:
        raise InputError(f"{path} codes image {image_number}, which is missing.")
    index.add_note(f"{path.name} is numbered one past the last image, and was applied to it", key)
    return max(images)


def _read_emotion(path: Path) -> str:
    """Return the emotion whose number is in the file `path`."""
    values = read_matrix(path, column_count=1)
    validate_integers(path, values, range(len(_EMOTIONS)))
    if len(values) != 1:
        raise InputError(f"{path} contains {len(values)} numbers, not one.")
    return _EMOTIONS[int(values.item())]


CK_PLUS = Layout(
    name="ck+",
    subject_prefix="ck",
    item_pattern=_IMAGE_PATTERN,
    example_path="cohn-kanade-images/S005/001/S005_001_00000011.png",
    read_item=_read_item,
    conventions=(
        "AUs are coded in the peak frame only, which is marked apex; the first is marked neutral.",
        "An AU listed with intensity 0 is present, and its intensity is not coded.",
    ),
    frame_rate=30,
)
