"""Read the rows of a comma-, semicolon- or tab-delimited text file."""

import csv
from collections.abc import Callable, Generator, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from fera_dist.datasets.files import MAX_ROW_CHARACTERS, TableLimits
from fera_dist.errors import InputError

Row = tuple[int, list[str]]
"""A line number and the cells of that line."""

HEADER_SEARCH_LINES = 30
_DELIMITERS = ",;\t"
_READ_BLOCK_BYTES = 2**20


def read_text_rows(
    path: Path, is_header: Callable[[list[str]], bool], limits: TableLimits
) -> Generator[Row]:
    """Yield the first row of `path` that satisfies `is_header`, and all rows after it.

    Yields nothing if the first `HEADER_SEARCH_LINES` lines contain no header.
    """
    _validate_line_count(path, limits.lines)
    with path.open(encoding="utf-8-sig", newline="") as file:
        read_line = partial(file.readline, MAX_ROW_CHARACTERS + 1)
        for line_index, text in enumerate(islice(iter(read_line, ""), HEADER_SEARCH_LINES)):
            if "\0" in text:
                raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8" or .xlsx.')
            _validate_row_length(path, line_index + 1, len(text))
            if delimiter := _detect_delimiter(text, is_header):
                file.seek(0)
                for _ in range(line_index):
                    read_line()
                yield from _parse_rows(path, file, delimiter, line_index)
                return


def _detect_delimiter(text: str, is_header: Callable[[list[str]], bool]) -> str | None:
    """Return the delimiter that splits the line `text` into the widest header, or None."""
    width_by_delimiter = {}
    for delimiter in _DELIMITERS:
        cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        if is_header(cells):
            width_by_delimiter[delimiter] = len(cells)
    return max(width_by_delimiter, key=width_by_delimiter.__getitem__, default=None)


def _parse_rows(path: Path, file: TextIO, delimiter: str, skipped_count: int) -> Iterator[Row]:
    """Yield the remaining rows of `file`, of which `skipped_count` lines were already read."""
    line = skipped_count + 1
    row_length = 0

    def iter_lines() -> Iterator[str]:
        nonlocal row_length
        while text := file.readline(MAX_ROW_CHARACTERS + 1):
            row_length += len(text)
            _validate_row_length(path, line, row_length)
            yield text

    # Without `strict`, an unclosed quote would make all later rows part of one cell.
    reader = csv.reader(iter_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield line, cells
            line = skipped_count + reader.line_num + 1
            row_length = 0
    except csv.Error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed, or text follows it; "
            "put quotes around the whole cell, and double those inside it."
        ) from None


def _validate_row_length(path: Path, line: int, character_count: int) -> None:
    if character_count > MAX_ROW_CHARACTERS:
        raise InputError(
            f"{path}, line {line}: the row is over the limit of {MAX_ROW_CHARACTERS:,} characters; "
            "look for a quote that is not closed."
        )


def _validate_line_count(path: Path, max_lines: int) -> None:
    line_feed_count = 0
    carriage_return_count = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BLOCK_BYTES):
            line_feed_count += block.count(b"\n")
            carriage_return_count += block.count(b"\r")
            if max(line_feed_count, carriage_return_count) > max_lines:
                raise InputError(f"{path} is over the limit of {max_lines:,} lines; split it.")
