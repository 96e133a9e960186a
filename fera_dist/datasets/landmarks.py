"""Read a table of facial landmarks, which replaces tracking."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fera_dist.datasets.cells import parse_flag, parse_number
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.files import LANDMARK_LIMITS
from fera_dist.datasets.row_blocks import MAX_LISTED_ROWS, FrameColumn, RowBlock, iter_row_blocks
from fera_dist.datasets.tables import Table, open_table
from fera_dist.errors import InputError
from fera_dist.messages import format_list

_COORDINATE_COLUMN = re.compile(r"([xyz])_?([0-9]{1,4})", re.IGNORECASE)
_MAX_COORDINATE_PIXELS = 1e6


def read_landmarks(path: Path, frame_count: int) -> np.ndarray:
    """Read the table at `path` of `frame`, x_0.., y_0.. and optionally z_0.., in pixels.

    Returns (frame_count, 468, 3) float32. 68 points go to the rows `geometry.IBUG68` and leave the
    others NaN; z is 0 if absent; a frame without points is all NaN. An OpenFace file, recognised
    by its columns `confidence`, `success` and `timestamp`, counts frames from 1.
    """
    from fera_dist.geometry import IBUG68, MESH_POINTS

    diagnostics = Diagnostics()
    landmarks = np.full((frame_count, MESH_POINTS, 3), np.nan, np.float32)
    frame_blocks = []
    line_blocks = []
    with open_table(Path(path), ("frame",), LANDMARK_LIMITS, diagnostics) as table:
        names = table.column_names
        is_openface = {"timestamp", "confidence", "success"} <= set(names)
        success_index = names.index("success") if "success" in names else None
        column_indices = _find_coordinate_columns(table, is_openface, (len(IBUG68), MESH_POINTS))
        is_ibug = column_indices.shape[1] == len(IBUG68)
        mesh_indices = np.asarray(IBUG68) if is_ibug else np.arange(MESH_POINTS)
        for block in iter_row_blocks(table):
            frames = block.parse_frame_column(names.index("frame"), diagnostics)
            if is_openface:
                if (frames == 0).any():
                    raise InputError(
                        f"{path} has OpenFace's columns, which count frames from 1, but contains "
                        "a frame 0; drop the column confidence if it counts from 0."
                    )
                frames -= 1
            frame_blocks.append(frames)
            line_blocks.append(np.array(block.lines))
            points, has_face = _parse_points(block, column_indices, success_index, diagnostics)
            is_usable = has_face & (frames >= 0) & (frames < frame_count)
            landmarks[frames[is_usable, None], mesh_indices] = points[is_usable]
    if frame_blocks:
        frame_column = FrameColumn(table, np.concatenate(frame_blocks), np.concatenate(line_blocks))
        frame_column.report_duplicates(diagnostics)
        if not is_openface:
            frame_column.report_one_based_numbering(diagnostics)
    elif not diagnostics:
        diagnostics.add_error(
            f"{path} has no rows; fill it, or empty the manifest's landmarks cell."
        )
    diagnostics.raise_errors(str(path))
    frame_column.validate_range(frame_count)
    return landmarks


def _find_coordinate_columns(
    table: Table, is_openface: bool, point_counts: Sequence[int]
) -> np.ndarray:
    """Return the (2 or 3, points) indices of the coordinate columns of `table`.

    Raises InputError unless the number of points is one of `point_counts`.
    """
    matches = [
        (match, index)
        for index, title in enumerate(table.header)
        if (match := _COORDINATE_COLUMN.fullmatch(title))
    ]
    # OpenFace writes pixels under x_0 and y_0, and millimetres under X_0, Y_0 and Z_0.
    if is_openface or {"x", "X"} <= {match[1] for match, _ in matches}:
        matches = [(match, index) for match, index in matches if match[1].islower()]
    index_by_coordinate = {(match[1].lower(), int(match[2])): index for match, index in matches}
    axes = "xyz" if any(axis == "z" for axis, _ in index_by_coordinate) else "xy"
    point_count = len(matches) // len(axes)
    expected_coordinates = {(axis, point) for axis in axes for point in range(point_count)}
    if (
        point_count not in point_counts
        or len(matches) % point_count
        or index_by_coordinate.keys() != expected_coordinates
    ):
        raise InputError(
            f"{table.header_location}: found {len(matches)} coordinate columns; give x_0.., y_0.. "
            f"and optionally z_0.., each once, for {format_list(point_counts, 'or')} points."
        )
    return np.array(
        [[index_by_coordinate[axis, point] for point in range(point_count)] for axis in axes]
    )


def _parse_points(
    block: RowBlock, column_indices: np.ndarray, success_index: int | None, diagnostics: Diagnostics
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, points, 3) coordinates in `block`, and a (rows,) mask of those of faces."""
    columns = [_parse_coordinate_column(block, index, diagnostics) for index in column_indices.flat]
    coordinates = np.array(columns).reshape(*column_indices.shape, -1).T
    missing_fraction = np.isnan(coordinates).mean(axis=(1, 2))
    if success_index is None:
        is_tracked = np.ones(len(coordinates), bool)
    else:
        is_tracked = block.parse_column(success_index, parse_flag, diagnostics) != 0
    is_incomplete = is_tracked & (missing_fraction > 0) & (missing_fraction < 1)
    for row in np.flatnonzero(is_incomplete)[:MAX_LISTED_ROWS]:
        diagnostics.add_error(
            f"{block.table.format_location(block.lines[row])}: some coordinates are missing; give "
            "all or none."
        )
    points = np.zeros((*coordinates.shape[:2], 3), np.float32)
    points[..., : len(column_indices)] = coordinates
    # Trackers write zeros for a frame in which tracking failed.
    has_face = is_tracked & (missing_fraction == 0) & coordinates.any(axis=(1, 2))
    return points, has_face


def _parse_coordinate_column(
    block: RowBlock, column_index: int, diagnostics: Diagnostics
) -> np.ndarray:
    """Return the column at `column_index` as float64, using the faster `float` if it suffices."""
    try:
        values = np.fromiter(map(float, block.columns[column_index]), float)
        if not (np.abs(values) > _MAX_COORDINATE_PIXELS).any():
            return values
    except ValueError:
        pass
    return block.parse_column(column_index, _parse_coordinate, diagnostics)


def _parse_coordinate(text: str) -> float:
    value = parse_number(text)
    if text.lower() not in ("", "nan") and not abs(value) <= _MAX_COORDINATE_PIXELS:
        raise InputError(f"{quote_text(text)} is not a position in pixels.")
    return value
