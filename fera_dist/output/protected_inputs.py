"""Prevent an output from replacing an input, or a file that an input names."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fera_dist.datasets.cells import normalize_cell
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.files import MANIFEST_LIMITS
from fera_dist.datasets.inputs import MANIFEST_SUFFIXES
from fera_dist.datasets.tables import Table, convert_data_frame, open_table
from fera_dist.errors import InputError
from fera_dist.media.sequences import is_image_name

type FileId = tuple[int, int]  # device and inode


def get_file_id(path: Path) -> FileId | None:
    """Return an identifier that is equal for all links to `path`, or None if it does not exist."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def iter_input_paths(inputs: Iterable[Any]) -> Iterator[Path]:
    """Yield each path among `inputs`, and each path that a manifest among them may name.

    Every cell of a manifest counts, so a file is protected even if the command ignores its column
    or rejects its row.
    """
    for source in inputs:
        if hasattr(source, "columns"):
            yield from _iter_cell_paths(
                convert_data_frame(source, MANIFEST_LIMITS, Diagnostics()), Path.cwd()
            )
            continue
        path = Path(source)
        yield path
        if path.suffix.lower() in MANIFEST_SUFFIXES:
            with (
                suppress(InputError),
                open_table(path, ("path",), MANIFEST_LIMITS, Diagnostics()) as table,
            ):
                yield from _iter_cell_paths(table, path.parent.resolve())


def _iter_cell_paths(table: Table, base_directory: Path) -> Iterator[Path]:
    visited_cells: set[str] = set()
    for _, cells in table.rows:
        for cell in {normalize_cell(cell) for cell in cells} - visited_cells - {""}:
            visited_cells.add(cell)
            name = cell.replace("\\", "/")
            spellings = {name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))}
            for spelling in spellings:
                yield Path(os.path.normpath(base_directory / spelling))


def validate_not_inputs(output_paths: Iterable[Path], input_paths: Iterable[Path]) -> None:
    """Raise InputError if an existing file among `output_paths` is one of `input_paths`.

    An image inside an input directory is an input too, since it is a frame or a photo.
    `input_paths` is not read unless an output exists.
    """
    output_by_id: dict[FileId | None, Path] = {}
    for path in output_paths:
        if file_id := get_file_id(path):
            output_by_id[file_id] = path
            if is_image_name(path.name):
                output_by_id[get_file_id(path.parent)] = path
    if not output_by_id:
        return
    for input_path in input_paths:
        if output_path := output_by_id.get(get_file_id(input_path)):
            raise InputError(
                f"{output_path} is one of the inputs, or is named by one, and is never replaced; "
                "choose another output path."
            )
