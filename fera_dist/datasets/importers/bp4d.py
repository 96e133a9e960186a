"""BP4D: image sequences with one coded segment each, and intensities in separate files."""

from contextlib import suppress

import numpy as np

from fera_dist.datasets.cells import MAX_FRAME_NUMBER, parse_number
from fera_dist.datasets.importers.alignment import align_values
from fera_dist.datasets.importers.file_index import IMAGE_SUFFIX, FileIndex
from fera_dist.datasets.importers.label_table import (
    LabelTable,
    get_intensities_by_frame,
    get_values_by_frame,
)
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.parsing import validate_integers
from fera_dist.errors import InputError

_IMAGE_PATTERN = rf"([FM]\d{{3}})/(T\d+)/\d+{IMAGE_SUFFIX}"
_OCCURRENCE_PATTERN = r"([FM]\d{3})_(T\d+)\.csv"
_INTENSITY_PATTERN = r"([FM]\d{3})_(T\d+)_(AU\d\d)\.csv"
_INTENSITY_AUS = ("AU06", "AU10", "AU12", "AU14", "AU17")
_UNKNOWN_CODE = 9
_OCCLUSION_COLUMN = 99


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the sequence `key`, with its occurrence and intensity labels."""
    images = index.require_images(_IMAGE_PATTERN, key)
    image_offset = index.compute_once(_infer_image_offset)
    frame_numbers = [image_number - image_offset for image_number in images]
    row_indices, columns = _read_occurrences(index, key)
    labels = {
        au: align_values(frame_numbers, get_values_by_frame(row_indices, values))
        for au, values in columns.items()
        if not np.isnan(values).all()
    }
    for au in _INTENSITY_AUS:
        if path := index.find_file(_INTENSITY_PATTERN, f"{key}/{au.lower()}"):
            table = LabelTable(index, key, path, column_count=2)
            intensities = get_intensities_by_frame(table, first_frame=0, unknown_code=_UNKNOWN_CODE)
            labels[f"{au}_r"] = align_values(frame_numbers, intensities)
    return ImportedItem.from_images(images, key[:4].upper(), labels)


def _read_occurrences(index: FileIndex, key: str) -> tuple[dict[int, int], dict[str, np.ndarray]]:
    """Return the row index of each frame number of `key`, and each AU's presence in every row."""
    path = index.require_file(_OCCURRENCE_PATTERN, key, "occurrence file")
    header, table = LabelTable.read_with_header(index, key, path)
    au_numbers = np.array([parse_number(cell) for cell in header[1:]])
    validate_integers(path, au_numbers, range(1, 100))
    if len(set(au_numbers)) < len(au_numbers):
        raise InputError(f"{path} names an AU twice in its header; restore the file.")
    row_indices = table.get_row_indices(range(MAX_FRAME_NUMBER))
    presence = table.get_integers(slice(1, None), range(2), _UNKNOWN_CODE)
    occlusion = table.values[:, 1:][:, au_numbers == _OCCLUSION_COLUMN]
    is_visible = np.isin(occlusion, (0, _UNKNOWN_CODE)).all(axis=1)
    presence[~is_visible] = np.nan
    columns = {
        f"AU{au_number:02.0f}": values
        for au_number, values in zip(au_numbers, presence.T, strict=True)
        if au_number != _OCCLUSION_COLUMN
    }
    return row_indices, columns


def _infer_image_offset(index: FileIndex) -> int:
    """Return image number minus frame number, 0 or -1, on which public loaders disagree.

    The offset that leaves fewer coded frames without an image is chosen, or 0 on a tie.
    """
    unmatched_counts = {0: 0, -1: 0}
    for key in index.list_keys(_OCCURRENCE_PATTERN):
        with suppress(InputError):  # reported when the item is read
            row_indices, _ = _read_occurrences(index, key)
            frame_numbers = np.array(list(row_indices), int)
            image_numbers = list(index.require_images(_IMAGE_PATTERN, key))
            for offset in unmatched_counts:
                has_image = np.isin(frame_numbers + offset, image_numbers)
                unmatched_counts[offset] += int((~has_image).sum())
    best_offset, other_offset = sorted(unmatched_counts, key=unmatched_counts.__getitem__)
    evidence = (
        f"{unmatched_counts[best_offset]:,} coded frames lack an image that way, "
        f"{unmatched_counts[other_offset]:,} the other way"
    )
    if unmatched_counts[best_offset] == unmatched_counts[other_offset]:
        evidence += "; the files cannot decide this"
    image_name = "f - 1" if best_offset else "f"
    index.add_note(f"Frame f was joined to image {image_name} ({evidence})", "all sequences")
    return best_offset


BP4D = Layout(
    name="bp4d",
    subject_prefix="bp4d",
    item_pattern=_OCCURRENCE_PATTERN,
    example_path="AUCoding/F001_T1.csv",
    read_item=_read_item,
    conventions=(
        "9 is not coded, and so is the presence of every AU where column 99 (occlusion) is 1.",
    ),
    frame_rate=25,
    folds={
        "1": "F001 F002 F008 F009 F010 F016 F018 F023 M001 M004 M007 M008 M012 M014",
        "2": "F003 F005 F011 F013 F020 F022 M002 M005 M010 M011 M013 M016 M017 M018",
        "3": "F004 F006 F007 F012 F014 F015 F017 F019 F021 M003 M006 M009 M015",
    },
)
