"""Read the rows of an Excel workbook as text."""

import re
import warnings
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.reader.excel import ExcelReader

from fera_dist.datasets.cells import format_cell
from fera_dist.datasets.delimited_text import HEADER_SEARCH_LINES, Row
from fera_dist.datasets.files import MAX_COLUMNS, MAX_ROW_CHARACTERS, TableLimits
from fera_dist.datasets.workbook_archive import (
    MAX_UNPACKED_MEGABYTES,
    MAX_WORKSHEET_ELEMENTS,
    scan_archive,
)
from fera_dist.errors import InputError


def read_workbook_rows(
    path: Path, is_header: Callable[[list[str]], bool], limits: TableLimits
) -> Generator[Row]:
    """Yield the first row of `path` that satisfies `is_header`, and all rows after it.

    Yields nothing if no worksheet has a header, and raises InputError if several do.
    """
    with path.open("rb") as file, _translate_errors(path):
        scanner_by_member = scan_archive(path)
        # Unlike `load_workbook`, the reader exposes the archive member of each worksheet.
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.read()
        matches = []
        for worksheet in reader.wb.worksheets:
            if header_line := _find_header_line(path, worksheet, is_header, limits):
                matches.append((worksheet, header_line))
        if not matches:
            return
        if len(matches) > 1:
            titles = ", ".join(repr(worksheet.title) for worksheet, _ in matches)
            raise InputError(f"{path}: the sheets {titles} each contain a table; keep one.")
        worksheet, header_line = matches[0]
        for entry, relationship in reader.parser.find_sheets():
            if entry.name == worksheet.title:
                scanner_by_member[relationship.target].validate_cells(path, header_line)
        rows = [
            (line, cells)
            for line, cells in _iter_rows(path, worksheet, limits)
            if line >= header_line and cells
        ]
    yield from rows


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    """Raise the errors of reading the workbook at `path` as InputError, and ignore warnings."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles and extensions, not values.
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:  # openpyxl has no exception type for a corrupt file.
        if isinstance(error, zipfile.BadZipFile):
            reason = "not an .xlsx workbook, or has a password"
        else:
            reason = "corrupt"
        raise InputError(f'{path} is {reason}; save it again as .xlsx or "CSV UTF-8".') from None


def _find_header_line(
    path: Path, worksheet: Any, is_header: Callable[[list[str]], bool], limits: TableLimits
) -> int | None:
    with closing(_iter_rows(path, worksheet, limits)) as rows:
        for line, cells in islice(rows, HEADER_SEARCH_LINES):
            if is_header(cells):
                return line
    return None


def _iter_rows(path: Path, worksheet: Any, limits: TableLimits) -> Generator[Row]:
    """Yield every row of `worksheet`. Raise InputError when a size limit is exceeded."""
    worksheet.reset_dimensions()  # The declared dimensions can be too small or too large.
    cell_count = 0
    character_count = 0
    for line, cells in enumerate(worksheet.iter_rows(), 1):
        cell_count += len(cells)
        if line > limits.lines or len(cells) > MAX_COLUMNS or cell_count > MAX_WORKSHEET_ELEMENTS:
            raise InputError(
                f"{path} is over the limit of {limits.lines:,} rows, {MAX_COLUMNS:,} columns or "
                f"{MAX_WORKSHEET_ELEMENTS:,} cells; delete unused rows and columns, or save it as "
                '"CSV UTF-8".'
            )
        texts = [_get_cell_text(cell) for cell in cells]
        # A workbook stores a repeated string once, so its size does not bound the total text.
        row_length = sum(map(len, texts))
        character_count += row_length
        if row_length > MAX_ROW_CHARACTERS or character_count > MAX_UNPACKED_MEGABYTES * 1_000_000:
            raise InputError(
                f"{path}, row {line}: the text is over the limit of {MAX_ROW_CHARACTERS:,} "
                f"characters per row or {MAX_UNPACKED_MEGABYTES} MB in total; shorten it."
            )
        yield line, texts


def _get_cell_text(cell: Any) -> str:
    """Return the text of `cell`, with the leading zeros of a number format such as 000."""
    text = format_cell(cell.value)
    if text.isdigit() and cell.data_type == "n" and re.fullmatch("0{2,20}", cell.number_format):
        return text.zfill(len(cell.number_format))
    return text
