"""AM-FED: webcam videos, with a row of labels for each time at which a label changes."""

import numpy as np

from fera_dist.datasets.aus import parse_au_name
from fera_dist.datasets.importers.alignment import read_timestamps
from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.datasets.importers.label_table import LabelTable
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.intervals import ROUNDING_SECONDS
from fera_dist.errors import InputError

_LABEL_PATTERN = r"([^/]+)-label\.csv"
_MAX_OVERRUN_SECONDS = 1.0
_MIN_AGREEMENT_PERCENT = 50


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the video `key`, with the latest row of labels applied to each frame."""
    label_path = index.require_file(_LABEL_PATTERN, key, "label file")
    video_path = index.find_file(r"([^/]+)\.flv", key)
    if video_path is None:
        video_path = index.require_file(r"([^/]+)\.avi", key, "video")
    header, table = LabelTable.read_with_header(index, key, label_path)
    rows = _get_valid_rows(table)
    if not len(rows):
        raise InputError(f"{label_path} has no line with a valid time; restore the file.")
    change_times = rows[:, 0]
    timestamps = read_timestamps(video_path)
    is_unsorted = (np.diff(change_times) < 0).any()
    if is_unsorted or change_times[-1] > timestamps[-1] + _MAX_OVERRUN_SECONDS:
        raise InputError(
            f"{label_path} has times that decrease, or exceed the video's {timestamps[-1]:.1f} s."
        )
    presence = np.where(np.isnan(rows), np.nan, rows >= _MIN_AGREEMENT_PERCENT)
    # Frames before the first change get row index -1, which selects this row of NaN.
    presence = np.vstack([presence, np.full(len(header), np.nan)])
    row_indices = np.searchsorted(change_times - ROUNDING_SECONDS, timestamps, side="right") - 1
    frame_values = presence[row_indices, 1:]
    columns = dict(zip(map(str.lower, header[1:]), frame_values.T, strict=True))
    return ImportedItem(video_path, labels=_select_au_labels(columns))


def _get_valid_rows(table: LabelTable) -> np.ndarray:
    """Return the rows of `table` that have a time, with NaN for each unknown percentage."""
    rows = table.values.copy()
    percentages = rows[:, 1:]
    is_out_of_range = (percentages < 0) | (percentages > 100)
    table.report_invalid(is_out_of_range, "percentages")
    percentages[is_out_of_range] = np.nan
    has_time = ~np.isnan(rows[:, 0])
    percentages[:-1][~has_time[1:]] = np.nan  # the end of the preceding row is unknown
    return rows[has_time]


def _select_au_labels(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the AUs among `columns`, with NaN where only one side of the face may be active."""
    labels = {"AU12": columns["smile"]} if "smile" in columns else {}
    for name, values in columns.items():
        if au := parse_au_name(name) or parse_au_name(f"AU{name}"):
            labels[au] = values
    for au, values in labels.items():
        for side in ("l", "r"):
            unilateral_values = columns.get(f"unilateral_{side}{au.lower()}")
            if unilateral_values is not None:
                values[(unilateral_values != 0) & (values == 0)] = np.nan
    return labels


AM_FED = Layout(
    name="am-fed",
    subject_prefix="amfed",
    item_pattern=_LABEL_PATTERN,
    example_path="AU Labels/<id>-label.csv",
    read_item=_read_item,
    conventions=(
        "An AU is present from a value of 50. Each row applies until the next.",
        "Smile is used as AU12 in files without that column.",
        "Where only the unilateral AU12 or AU14 is marked, that AU is not coded.",
    ),
)
