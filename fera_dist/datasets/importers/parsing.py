"""Parse the text and numbers of label files."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from fera_dist.datasets.cells import parse_number
from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.files import LABEL_LIMITS, MAX_ROW_CHARACTERS, guard_file_read
from fera_dist.errors import InputError


def read_lines(path: Path) -> list[tuple[int, str]]:
    """Return (line number from 1, text) for each line of `path`, except blanks and comments."""
    with guard_file_read(path, LABEL_LIMITS.megabytes):
        text = path.read_text(encoding="utf-8-sig")
    if text.count("\n") > LABEL_LIMITS.lines:
        raise InputError(f"{path} is over the limit of {LABEL_LIMITS.lines:,} lines.")
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    if any(len(line) > MAX_ROW_CHARACTERS for _, line in lines):
        raise InputError(f"{path} has a line over the limit of {MAX_ROW_CHARACTERS:,} characters.")
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def split_fields(line: str) -> list[str]:
    """Split `line` at commas if it has any, and otherwise at whitespace."""
    return line.rstrip(",").split(",") if "," in line else line.split()


def parse_rows(lines: Iterable[tuple[int, str]]) -> list[np.ndarray]:
    """Return the fields of each of `lines` as float64, with NaN for a field that is no number."""
    parse_field = cache(lambda field: parse_number(field.strip()))
    return [np.fromiter(map(parse_field, split_fields(line)), float) for _, line in lines]


def read_matrix(path: Path, column_count: int | None = None) -> np.ndarray:
    """Return the numbers in `path` as (lines, column_count) float64.

    `column_count` defaults to that of the first line. Any invalid line raises InputError.
    """
    lines = read_lines(path)
    rows = parse_rows(lines)
    for (line_number, line), row in zip(lines, rows, strict=True):
        column_count = column_count or len(row)
        if not column_count or len(row) != column_count or np.isnan(row).any():
            raise InputError(
                f"{path}, line {line_number}: expected {column_count} numbers, "
                f"found {quote_text(line)}."
            )
    return np.array(rows).reshape(len(rows), column_count or 0)


def validate_integers(path: Path, values: np.ndarray, allowed: range) -> None:
    """Raise InputError unless all `values`, which were read from `path`, are in `allowed`."""
    is_invalid = (values < allowed[0]) | (values > allowed[-1]) | (values % 1 != 0)
    if is_invalid.any():
        raise InputError(
            f"{path} contains {values[is_invalid][0]:g} where an integer from {allowed[0]} to "
            f"{allowed[-1]:,} is expected; restore the file."
        )
