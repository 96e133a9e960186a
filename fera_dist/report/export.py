"""Writing tables as CSV for spreadsheets and as LaTeX for papers."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa

from fera_dist.output.columns import to_text_column, write_csv
from fera_dist.report.names import sanitize_text
from fera_dist.report.table import Cell, Table

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After \\ or a rule, a bracket or a star would be parsed as an argument of that command.
    | {character: f"{{{character}}}" for character in "[]*(-`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': "''",
    }
)
_LATEX_HEADER = "% Needs \\usepackage{booktabs,graphicx}. Brackets hold 95% confidence intervals."


def write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame`, and its index if that is named, to the CSV file `path`."""
    if frame.index.names != [None]:
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_to_arrow_column(column) for _, column in frame.items()]
    with path.open("wb") as file:
        write_csv(pa.table(columns, names=list(frame.columns)), file)


def _to_arrow_column(column: pd.Series) -> pa.Array:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column, from_pandas=True)
    indices, values = column.factorize()
    return to_text_column([str(value) for value in values], indices)


def escape_latex(text: str) -> str:
    r"""Return LaTeX that typesets `text` literally.

    >>> print(escape_latex(r"50% of \input{a_b}"))
    50\% of \textbackslash{}input\{a\_b\}
    """
    escaped = sanitize_text(text).translate(_LATEX_ESCAPES)
    # Only consecutive hyphens need separating, or they would become a dash.
    return escaped.replace("{-}{-}", "-{}-{}").replace("{-}", "-")


def write_latex(tables: Iterable[Table], path: Path) -> None:
    """Write `tables` to `path` as LaTeX table environments."""
    blocks = [_LATEX_HEADER, *map(_format_latex_table, tables)]
    path.write_text("\n\n".join(blocks) + "\n", "utf-8")


def _format_latex_table(table: Table) -> str:
    rows = [
        " & ".join([escape_latex(name), *map(_format_latex_cell, cells)]) + r" \\"
        for name, cells in table.rows
    ]
    if table.has_summary_row:
        rows.insert(-1, r"\midrule")
    caption = escape_latex(f"{table.title}. {table.full_caption}".strip())
    alignments = "l" + "r" * (len(table.header) - 1)
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        " & ".join(map(escape_latex, table.header)) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _format_latex_cell(cell: Cell) -> str:
    text = escape_latex(cell.text)
    if cell.is_bold:
        text = rf"\textbf{{{text}}}"
    if cell.interval:
        text += rf" {{\scriptsize {cell.interval}}}"
    return text.replace("-", "$-$")
