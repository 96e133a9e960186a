"""Write imported items as a manifest and its label files."""

import csv
import math
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fera_dist.datasets.aus import get_label_names, get_label_value
from fera_dist.datasets.cells import escape_cell
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.staging import MANIFEST_NAME, create_staging_directory
from fera_dist.errors import InputError

# The manifest is moved last, so that it never refers to a missing file.
_OUTPUT_NAMES = ("labels", "sequences", MANIFEST_NAME)
_COLUMNS = ("path", "subject", "fold", "emotion", "neutral", "face", "fps", "labels")
_MAX_KEY_LENGTH = 100


@dataclass(frozen=True)
class _Segment:
    """The consecutive frames of an item that become one manifest row.

    Attributes:
        image_paths: The images to copy. Empty if the segment is the whole item.
        labels: One value per frame for each label that is coded in the segment.
    """

    image_paths: list[Path]
    labels: dict[str, np.ndarray]


def validate_output_directory(root: Path, output_directory: Path) -> None:
    """Raise InputError if `output_directory` is under `root` or contains an earlier import."""
    if output_directory.is_relative_to(root):
        raise InputError(
            f"{output_directory} is inside the database, which is never written to; choose an "
            "output directory outside it."
        )
    _validate_outputs_absent(output_directory)


def write_manifest(
    layout: Layout, items_by_key: Mapping[str, ImportedItem], output_directory: Path
) -> int:
    """Write the manifest and its files into `output_directory`, and return its row count."""
    facs_labels = _list_facs_labels(items_by_key)
    with create_staging_directory(output_directory) as staging_directory:
        rows: list[dict[str, str]] = []
        for key, item in items_by_key.items():
            item_cells = _format_item_cells(layout, item, facs_labels, output_directory)
            safe_key = re.sub(r"[^a-z0-9-]+", "_", key)[:_MAX_KEY_LENGTH]
            for segment in _split_item(item, facs_labels):
                # The row number distinguishes keys that differ only in replaced characters.
                stem = f"{len(rows) + 1:04d}_{safe_key}"
                rows.append(item_cells | _write_segment(segment, staging_directory, stem))
        _write_manifest_rows(staging_directory / MANIFEST_NAME, rows, facs_labels)
        _validate_outputs_absent(output_directory)  # the first check may have been hours ago
        for name in _OUTPUT_NAMES:
            if (staging_directory / name).exists():
                (staging_directory / name).rename(output_directory / name)
    return len(rows)


def _validate_outputs_absent(output_directory: Path) -> None:
    for name in reversed(_OUTPUT_NAMES):
        if os.path.lexists(output_directory / name):
            raise InputError(
                f"{output_directory / name} exists already, and an import never replaces it; "
                "choose another output directory."
            )


def _list_facs_labels(items_by_key: Mapping[str, ImportedItem]) -> list[str]:
    """Return the sorted names of the labels that any FACS code in `items_by_key` lists."""
    codes = (
        code
        for item in items_by_key.values()
        for code in (item.photo_code, *item.frame_codes)
        if code
    )
    return sorted(get_label_names(codes))


def _format_item_cells(
    layout: Layout, item: ImportedItem, facs_labels: list[str], output_directory: Path
) -> dict[str, str]:
    """Return the manifest cells that all segments of `item` share, by column."""
    try:
        path = Path(os.path.relpath(item.path, output_directory))
    except ValueError:  # the paths are on different Windows drives
        path = item.path
    cells = {
        "path": path.as_posix(),
        "subject": f"{layout.subject_prefix}-{item.subject}" if item.subject else "",
        "fold": item.fold or "",
        "emotion": item.emotion or "",
        "neutral": "1" if item.is_neutral else "",
        "face": "" if item.face == "largest" else item.face,
        "fps": f"{layout.frame_rate:g}" if item.images else "",
    }
    if item.photo_code is not None:
        for name in facs_labels:
            cells[name] = _format_value(get_label_value(item.photo_code, name))
    return cells


def _split_item(item: ImportedItem, facs_labels: list[str]) -> Iterator[_Segment]:
    """Yield the segments of `item` that have labels. FACS codes are expanded to `facs_labels`."""
    labels = dict(item.labels)
    if item.frame_codes:
        for name in facs_labels:
            labels[name] = np.array(
                [
                    np.nan if code is None else get_label_value(code, name)
                    for code in item.frame_codes
                ]
            )
    starts = item.segment_starts
    stops = [*starts[1:], None]
    image_paths = list(item.images.values()) if len(starts) > 1 else []
    for start, stop in zip(starts, stops, strict=True):
        segment_labels = {
            name: values[start:stop]
            for name, values in labels.items()
            if not np.isnan(values[start:stop]).all()
        }
        if segment_labels or item.has_item_labels:
            yield _Segment(image_paths[start:stop], segment_labels)


def _write_segment(segment: _Segment, directory: Path, stem: str) -> dict[str, str]:
    """Write the files of `segment` below `directory`, and return the cells that refer to them."""
    cells = {}
    if segment.image_paths:
        cells["path"] = f"sequences/{stem}"
        sequence_directory = directory / cells["path"]
        sequence_directory.mkdir(parents=True)
        for image_path in segment.image_paths:
            shutil.copyfile(image_path, sequence_directory / image_path.name)
    if segment.labels:
        cells["labels"] = f"labels/{stem}.csv"
        _write_labels(directory / cells["labels"], segment.labels)
    return cells


def _write_labels(path: Path, labels: dict[str, np.ndarray]) -> None:
    """Write `labels` to the CSV file `path`, with a row for each frame that has a coded value."""
    names = sorted(labels)
    values = np.column_stack([labels[name] for name in names]).astype(float)
    labelled_frames = np.flatnonzero(~np.isnan(values).all(axis=1))
    # Frame 0 is always listed, which shows that the frames count from 0.
    frames = np.union1d([0], labelled_frames)
    unique_values, value_indices = np.unique(values[frames], return_inverse=True)
    unique_cells = np.array([_format_value(value) for value in unique_values], object)
    cells = unique_cells[value_indices.reshape(len(frames), -1)]
    path.parent.mkdir(exist_ok=True)
    _write_csv(path, ["frame", *names], np.column_stack([frames, cells]).tolist())


def _write_manifest_rows(path: Path, rows: list[dict[str, str]], facs_labels: list[str]) -> None:
    """Write `rows` to the CSV file `path`, omitting every empty column except `subject`."""
    used_columns = {column for row in rows for column, cell in row.items() if cell} | {"subject"}
    header = [column for column in (*_COLUMNS, *facs_labels) if column in used_columns]
    cells = [[escape_cell(row.get(column, "")) for column in header] for row in rows]
    try:
        _write_csv(path, header, cells)
    except UnicodeEncodeError as error:
        raise InputError(f"A file's name is not UTF-8; rename it: {error.object!r}.") from None


def _format_value(value: float) -> str:
    return "" if math.isnan(value) else f"{value:g}"


def _write_csv(path: Path, header: list[str], rows: list[list[str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
