"""Present a CSV file, a workbook or a data frame as a header and rows of text."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fera_dist.datasets.aus import parse_au_name
from fera_dist.datasets.cells import format_cell, normalize_cell
from fera_dist.datasets.delimited_text import HEADER_SEARCH_LINES, Row, read_text_rows
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.files import MAX_COLUMNS, MAX_XML_MEGABYTES, TableLimits, guard_file_read
from fera_dist.errors import InputError
from fera_dist.messages import format_list

if TYPE_CHECKING:
    import pandas as pd


class MissingHeaderError(InputError):
    """No row of a file is the expected header."""


@dataclass(frozen=True)
class Table:
    """A header and a single-pass iterator of the rows below it, each as wide as the header."""

    name: str
    header_line: int
    """The header's line number, or 0 for a data frame."""
    header: list[str]
    rows: Iterator[Row]
    line_noun: str = "line"
    """The word for a line in messages: "line" or "row"."""

    def format_location(self, line: int) -> str:
        return f"{self.name}, {self.line_noun} {line}"

    @property
    def header_location(self) -> str:
        return self.format_location(self.header_line) if self.header_line else self.name

    @property
    def column_names(self) -> list[str]:
        """The normalised name of each column."""
        return [normalize_column_name(cell) for cell in self.header]


def normalize_column_name(cell: str) -> str:
    """Return the canonical name of the header `cell`.

    >>> normalize_column_name("Coded AUs"), normalize_column_name("au 1")
    ('coded_aus', 'AU01')
    """
    text = unicodedata.normalize("NFKC", normalize_cell(cell))
    return parse_au_name(text) or re.sub(r"[\s-]+", "_", text.casefold())


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def open_table(
    path: Path,
    header_names: tuple[str, ...],
    limits: TableLimits,
    diagnostics: Diagnostics,
    matches_header: Callable[[list[str]], bool] | None = None,
) -> Iterator[Table]:
    """Open the table in `path` whose header contains one of `header_names`, skipping any title.

    `matches_header`, if given, replaces that test. It receives the normalised names of a row.
    Rows with more cells than the header are skipped and reported to `diagnostics`.
    """

    def is_header(cells: list[str]) -> bool:
        names = [normalize_column_name(cell) for cell in cells[: MAX_COLUMNS + 1] if cell]
        if matches_header:
            return matches_header(names)
        return not set(header_names).isdisjoint(names)

    if path.suffix.lower() in (".xls", ".ods", ".numbers", ".xlsb"):
        raise InputError(f'{path}: cannot read {path.suffix}; save it as .xlsx or "CSV UTF-8".')
    with guard_file_read(path, MAX_XML_MEGABYTES if is_workbook(path) else limits.megabytes):
        if is_workbook(path):
            from fera_dist.datasets.workbooks import read_workbook_rows

            rows = read_workbook_rows(path, is_header, limits)
            line_noun = "row"
        else:
            rows = read_text_rows(path, is_header, limits)
            line_noun = "line"
        with closing(rows):
            header_row = next(rows, None)
            if header_row is None:
                raise MissingHeaderError(
                    f"{path}: no row among the first {HEADER_SEARCH_LINES} names a column "
                    f"{format_list(map(repr, header_names), 'or')}; add a header, with commas, "
                    "semicolons or tabs between its names."
                )
            header_line, header = header_row
            table = Table(str(path), header_line, header, rows, line_noun)
            yield _normalize_table(table, limits, diagnostics)


def convert_data_frame(
    data_frame: pd.DataFrame, limits: TableLimits, diagnostics: Diagnostics
) -> Table:
    """Return `data_frame` as a table whose rows are numbered from 0, as in `iloc`."""
    if len(data_frame) > limits.lines:
        raise InputError(f"The data frame is over the limit of {limits.lines:,} rows; split it.")
    values = data_frame.astype(object).where(data_frame.notna(), None)
    rows = enumerate(
        [format_cell(value) for value in row] for row in values.itertuples(index=False, name=None)
    )
    header = [str(name) for name in data_frame.columns]
    return _normalize_table(Table("The data frame", 0, header, rows, "row"), limits, diagnostics)


def _normalize_table(table: Table, limits: TableLimits, diagnostics: Diagnostics) -> Table:
    """Return `table` without empty rows or trailing unnamed columns, and with rows of one width."""
    header = [normalize_cell(cell) for cell in table.header]
    while header and not header[-1]:
        header.pop()
    width = len(header)
    if width > MAX_COLUMNS:
        raise InputError(f"{table.name} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")

    def iter_rows() -> Iterator[Row]:
        cell_count = 0
        for line, cells in table.rows:
            if not normalize_cell("".join(cells)):
                continue
            cell_count += width
            if cell_count > limits.cells:
                raise InputError(f"{table.name} is over the limit of {limits.cells:,} cells.")
            if len(cells) == width:
                yield line, cells
            elif normalize_cell("".join(cells[width:])):
                diagnostics.add_error(
                    f"{table.format_location(line)}: more cells than the header's {width}; name "
                    "every column, and put quotes around a cell that contains the separator."
                )
            else:
                yield line, cells[:width] + [""] * (width - len(cells))

    return replace(table, header=header, rows=iter_rows())
