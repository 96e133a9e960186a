"""Detect the format of a label file, parse it once, and return each item's labels."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from fera_dist.datasets import boris, datavyu, elan_text
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.elan import read_elan
from fera_dist.datasets.files import LABEL_LIMITS, guard_file_read
from fera_dist.datasets.interval_tables import read_interval_table
from fera_dist.datasets.intervals import Intervals
from fera_dist.datasets.items import Item, RowKey
from fera_dist.datasets.per_frame import FrameLabels, read_frame_labels
from fera_dist.datasets.row_keys import LabelFile
from fera_dist.datasets.selection import RowSelector
from fera_dist.datasets.tables import (
    MissingHeaderError,
    is_workbook,
    open_table,
)
from fera_dist.datasets.video_index import VideoIndex
from fera_dist.errors import InputError

type Labels = FrameLabels | Intervals

_HEADER_NAMES = ("frame", "onset")
_CACHED_FILE_COUNT = 32


def read_manifest_labels(
    items: Sequence[Item], directory: Path, diagnostics: Diagnostics
) -> Iterator[tuple[int, tuple[RowKey, ...], Labels | None]]:
    """Yield the index, row keys and labels of each of `items`, parsing each table once.

    An item without labels, or whose error was added to `diagnostics`, has no keys and None.
    """
    _parse_cached.cache_clear()
    indices_by_file = defaultdict(list)
    for index, item in enumerate(items):
        if item.labels is None:
            yield index, (), None
        else:
            indices_by_file[item.labels, _get_parse_video(item, item.labels)].append(index)
    if not indices_by_file:
        return
    video_index = VideoIndex(items, directory)
    for (path, video), indices in indices_by_file.items():
        selector = None
        with diagnostics.collect_errors():
            label_file = _read_cached(path, video, diagnostics)
            file_items = [items[index] for index in indices]
            selector = RowSelector(path, label_file, file_items, video_index, diagnostics)
        for index in indices:
            keys: tuple[RowKey, ...] = ()
            labels = None
            if selector is not None:
                with diagnostics.collect_errors():
                    keys = selector.select_keys(items[index])
                    labels = _merge_groups(path, label_file, keys, diagnostics)
            yield index, keys, labels


def read_item_labels(item: Item, path: Path, diagnostics: Diagnostics) -> Labels:
    """Return the labels of `item` from its label file at `path`."""
    video = _get_parse_video(item, path)
    if item.label_keys is not None:
        return _merge_groups(
            path, _read_cached(path, video, diagnostics), item.label_keys, diagnostics
        )
    label_file = _parse_file(path, video, diagnostics)
    selector = RowSelector(path, label_file, [item], VideoIndex([item], path.parent), diagnostics)
    return _merge_groups(path, label_file, selector.select_keys(item), diagnostics)


def _get_parse_video(item: Item, path: Path) -> Path | None:
    """Return the video on which parsing depends: an .eaf file has a time origin for each."""
    return item.path if path.suffix.lower() == ".eaf" else None


def _merge_groups(
    path: Path, label_file: LabelFile[Any], keys: Sequence[RowKey], diagnostics: Diagnostics
) -> Labels:
    """Return the union of the groups of `label_file` that have the row keys `keys`."""
    if not all(key in label_file.groups for key in keys):
        raise InputError(f"{path} changed after the manifest was read; read the manifest again.")
    groups = [label_file.groups[key] for key in keys]
    if isinstance(groups[0], Intervals):
        return Intervals.merge_groups(groups)
    labels = FrameLabels.merge_groups(groups)
    labels.frame_column.report_duplicates(diagnostics)
    return labels


def _read_cached(path: Path, video: Path | None, diagnostics: Diagnostics) -> LabelFile[Any]:
    """Return the label file at `path`, parsing it only if it is not cached or has changed."""
    with guard_file_read(path, LABEL_LIMITS.megabytes):
        status = path.stat()
    version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    label_file, file_diagnostics = _parse_cached(path, video, version)
    if label_file is None:
        file_diagnostics.raise_errors(str(path))
    assert label_file is not None
    diagnostics.add_diagnostics(file_diagnostics)
    return label_file


@lru_cache(maxsize=_CACHED_FILE_COUNT)
def _parse_cached(
    path: Path, video: Path | None, version: tuple[int, ...]
) -> tuple[LabelFile[Any] | None, Diagnostics]:
    """Parse `path`, or return None with the errors. `version` only invalidates the cache."""
    diagnostics = Diagnostics()
    with diagnostics.collect_errors():
        return _parse_file(path, video, diagnostics), diagnostics
    return None, diagnostics


def _parse_file(path: Path, video: Path | None, diagnostics: Diagnostics) -> LabelFile[Any]:
    """Detect the format of `path` and parse it. `video` is given only for an .eaf file."""
    if video is not None:
        return read_elan(path, video, diagnostics)
    try:
        with open_table(path, _HEADER_NAMES, LABEL_LIMITS, diagnostics, _matches_header) as table:
            names = table.column_names
            if datavyu.matches_header(names):
                return datavyu.read_datavyu(table, diagnostics)
            if "frame" in names:
                return read_frame_labels(table, diagnostics)
            if "onset" in names:
                return read_interval_table(table, diagnostics)
            if boris.matches_header(names):
                return boris.read_boris(table, diagnostics)
            raise InputError(f"{path} has a column for each ELAN tier. {elan_text.EXPORT_HINT}")
    except MissingHeaderError as error:
        if is_workbook(path) or not (rows := elan_text.read_rows(path)):
            raise InputError(
                f"{error} BORIS's aggregated events, ELAN's tab-delimited text and Datavyu's "
                "exported CSV are read as they are."
            ) from None
    return elan_text.read_elan_text(path, rows, diagnostics)


def _matches_header(names: list[str]) -> bool:
    """Return whether `names` is the header of any supported label table."""
    # In ELAN's export, which has no header, an annotation after the times can read "onset".
    leading_names = takewhile(lambda name: not elan_text.is_time(name), names)
    return (
        not set(_HEADER_NAMES).isdisjoint(leading_names)
        or boris.matches_header(names)
        or datavyu.matches_header(names)
        or elan_text.matches_column_header(names)
    )
