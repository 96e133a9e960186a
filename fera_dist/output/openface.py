"""Predictions under the names, order, precision and conventions of OpenFace 2's CSV files."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from fera_dist.datasets import Item
from fera_dist.model.serialization import ModelMetadata
from fera_dist.output.columns import Columns, to_number_column, to_text_column, write_csv
from fera_dist.output.prediction_batch import OutlinedRows
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.outlines import POSE_COLUMNS, X_COLUMNS, Y_COLUMNS

_MAX_STEM_BYTES = 240  # file systems allow names of 255 bytes


def choose_file_names(items: Sequence[Item]) -> dict[Item, str]:
    """Return ``<stem>.csv`` for each of `items`, qualifying or numbering stems that collide.

    >>> paths = "a/clip.mp4", "b/Clip.mp4", "b/other.mp4"
    >>> [*choose_file_names([Item.from_path(path, Path(path)) for path in paths]).values()]
    ['a_clip.csv', 'b_Clip.csv', 'other.csv']
    """
    stems: dict[Item, str] = {}
    used_keys: set[str] = set()
    for candidates in zip(*map(_iter_candidate_stems, items), strict=True):
        unnamed = {i: stem for i, stem in zip(items, candidates, strict=True) if i not in stems}
        key_counts = Counter(map(_fold_name, unnamed.values()))
        for item, stem in unnamed.items():
            key = _fold_name(stem)
            is_unique = key_counts[key] == 1 and key not in used_keys
            if is_unique and len(os.fsencode(stem)) <= _MAX_STEM_BYTES:
                stems[item] = stem
                used_keys.add(key)
    for number, item in enumerate(items, 1):
        while item not in stems:
            stem = f"{next(_iter_candidate_stems(item))[:50]}_{number}"
            if _fold_name(stem) not in used_keys:
                stems[item] = stem
                used_keys.add(_fold_name(stem))
            number += 1
    return {item: f"{stems[item]}.csv" for item in items}


def _iter_candidate_stems(item: Item) -> Iterator[str]:
    """Yield ever more specific stems for the file of `item`."""
    path = Path(os.path.normpath(item.path))
    stem = path.name if path.is_dir() else path.stem
    yield stem
    yield f"{stem}_{item.face}" if item.face in ("left", "right") else stem
    yield f"{path.parent.name}_{stem}"
    yield path.name.replace(".", "_")
    yield f"{path.parent.parent.name}_{path.parent.name}_{stem}"


def _fold_name(stem: str) -> str:
    """Return `stem` in the form in which macOS and Windows compare file names."""
    return normalize("NFC", stem).casefold()


def write_openface(path: Path, metadata: ModelMetadata, clip: Clip, chunks: OutlinedRows) -> None:
    """Write the `chunks` of `clip` to `path`. As in OpenFace, a missing value is 0, never empty."""
    with path.open("wb") as file:
        for index, (rows, outlines) in enumerate(chunks):
            columns = _build_tracking_columns(clip, rows, outlines)
            columns |= _build_output_columns(metadata, rows)
            write_csv(pa.table(columns), file, header=index == 0)


def _build_tracking_columns(clip: Clip, rows: pa.Table, outlines: np.ndarray) -> Columns:
    is_scored = _get_values(rows, "success") == 1
    outlines = np.where(is_scored[:, None], outlines, np.nan)
    # A face that the user supplied as a crop or as landmarks has no tracker confidence.
    confidence = np.nan_to_num(_get_values(rows, "confidence"), nan=1.0)
    columns = {
        "frame": _to_integer_column(_get_values(rows, "frame") + 1),
        "face_id": _to_integer_column(_get_values(rows, "face_id")),
        "timestamp": _to_rounded_column(_get_values(rows, "timestamp"), 3),
        "confidence": _to_rounded_column(np.where(is_scored, confidence, 0), 2),
        "success": rows["success"],
    }
    if clip.needs_tracking:  # a file of landmarks may have no depth
        for axis, angles in zip("xyz", outlines[:, POSE_COLUMNS].T, strict=True):
            columns[f"pose_R{axis}"] = _to_rounded_column(angles, 3)
    if not clip.is_aligned:
        for axis, axis_columns in (("x", X_COLUMNS), ("y", Y_COLUMNS)):
            for point, values in enumerate(outlines[:, axis_columns].T):
                columns[f"{axis}_{point}"] = _to_rounded_column(values, 1)
    return columns


def _build_output_columns(metadata: ModelMetadata, rows: pa.Table) -> Columns:
    if metadata.task == "emotion":
        emotions = [emotion or "0" for emotion in rows["emotion"].to_pylist()]
        names, indices = np.unique(emotions, return_inverse=True)
        return {"emotion": to_text_column(names.tolist(), indices)}
    if metadata.task == "intensity":
        column_names = sorted(f"{target}_r" for target in metadata.targets)
        return {name: _to_rounded_column(_get_values(rows, name), 2) for name in column_names}
    column_names = sorted(f"{target}_c" for target in metadata.targets)
    return {name: _to_integer_column(_get_values(rows, name)) for name in column_names}


def _get_values(rows: pa.Table, name: str) -> np.ndarray:
    return np.array(rows[name].to_pylist(), float)


def _to_integer_column(values: np.ndarray) -> pa.Array:
    return to_number_column(np.nan_to_num(values), np.int64)


def _to_rounded_column(values: np.ndarray, digits: int) -> pa.Array:
    rounded_values = np.nan_to_num(values.astype(float)).round(digits)
    return to_number_column(rounded_values + 0.0, np.float64)  # adding 0.0 turns -0.0 into 0.0
