"""A formatted table, which the text, HTML and LaTeX writers share."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

UNDEFINED = "n/a"


class Cell(NamedTuple):
    """A formatted value with its confidence interval. `shade` is from 0 (white) to 1."""

    text: str
    interval: str = ""
    shade: float = 0.0
    is_bold: bool = False
    no_interval_reason: str | None = None


type Row = tuple[str, Sequence[Cell]]  # the row's name, and its cells


@dataclass(frozen=True)
class Table:
    """A titled table. `header` includes a title for the column of row names."""

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    caption: str = ""
    has_summary_row: bool = False  # the last row is a mean or a total

    @property
    def full_caption(self) -> str:
        """`caption`, followed by the reason for each withheld confidence interval."""
        columns_by_reason: dict[str, dict[str, list[str]]] = {}
        for row_name, cells in self.rows:
            for column, cell in zip(self.header[1:], cells, strict=True):
                if cell.no_interval_reason:
                    columns_by_row = columns_by_reason.setdefault(cell.no_interval_reason, {})
                    columns_by_row.setdefault(row_name, []).append(column)
        sentences = [self.caption]
        for reason, columns_by_row in columns_by_reason.items():
            sentences.append(f"No interval for {_format_cell_names(columns_by_row)}: {reason}.")
        return join_sentences(sentences)


def _format_cell_names(columns_by_row: dict[str, list[str]]) -> str:
    """List the cells of `columns_by_row`, grouping the rows that have the same columns."""
    rows_by_columns: dict[str, list[str]] = {}
    for row_name, columns in columns_by_row.items():
        rows_by_columns.setdefault(", ".join(columns), []).append(row_name)
    return "; ".join(
        f"{', '.join(row_names)} ({columns})" for columns, row_names in rows_by_columns.items()
    )


def join_sentences(sentences: Sequence[str]) -> str:
    """Join the non-empty `sentences` with spaces."""
    return " ".join(filter(None, sentences))


def make_value_cell(
    value: float | None,
    bounds: Sequence[float | None] = (),
    sign: str = "",
    no_interval_reason: str | None = None,
) -> Cell:
    """Format `value` and its confidence `bounds`. `sign` is "+" to sign positive numbers too.

    >>> make_value_cell(0.5, (0.25, 0.75))[:2], make_value_cell(None)[:2]
    (('0.500', '[0.250, 0.750]'), ('n/a', ''))
    """
    if value is None or isnan(value):
        return Cell(UNDEFINED)
    text = f"{value:{sign}z.3f}"
    if no_interval_reason:
        return Cell(text, f"[{UNDEFINED}]", no_interval_reason=no_interval_reason)
    bound_texts = [f"{bound:{sign}z.3f}" for bound in bounds if bound is not None]
    return Cell(text, f"[{', '.join(bound_texts)}]" if bound_texts else "")


def make_count_cell(count: int) -> Cell:
    """Format `count` with thousands separators."""
    return Cell(f"{count:,}")
