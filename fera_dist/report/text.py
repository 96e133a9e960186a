"""Results as plain text, for a terminal."""

from textwrap import fill

from rich.cells import cell_len, set_cell_size

from fera_dist.output.results_json import ResultsRecord
from fera_dist.output.results_reader import is_study
from fera_dist.report.experiment_tables import make_result_tables
from fera_dist.report.metric_text import describe_intervals
from fera_dist.report.names import sanitize_text
from fera_dist.report.study_tables import make_matrix_tables, make_variant_tables
from fera_dist.report.table import Table

_LINE_WIDTH = 96


def make_summary_tables(record: ResultsRecord) -> list[Table]:
    """Return the tables of the main metrics of `record`."""
    if is_study(record):
        return [*make_matrix_tables(record), *make_variant_tables(record)]
    return list(make_result_tables(record))


def format_summary(record: ResultsRecord) -> str:
    """Return the main tables of `record`, with 95% confidence intervals, and then its notes."""
    notes = [_wrap_text(f"Note: {note}", indent="      ") for note in record["notes"]]
    notes.append(describe_intervals(record))
    return "\n\n".join([*map(_format_table, make_summary_tables(record)), "\n".join(notes)])


def _wrap_text(text: str, indent: str = "") -> str:
    """Sanitize and wrap `text`, with `indent` before each line but the first."""
    return fill(
        sanitize_text(text),
        _LINE_WIDTH,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _format_table(table: Table) -> str:
    """Return the title, the caption and the left-aligned columns of `table`."""
    rows = [[sanitize_text(title) for title in table.header]]
    for name, cells in table.rows:
        cell_texts = [f"{cell.text} {cell.interval}".strip() for cell in cells]
        rows.append([sanitize_text(name), *cell_texts])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = [sanitize_text(table.title)]
    if table.full_caption:
        lines.append(_wrap_text(table.full_caption))
    for row in rows:
        padded_texts = map(set_cell_size, row, widths, strict=True)
        lines.append(f"  {'  '.join(padded_texts)}".rstrip())
    return "\n".join(lines)
