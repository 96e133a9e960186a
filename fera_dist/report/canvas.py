"""The style, labels and rendering that all plots share."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import ceil
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fera_dist.report.names import sanitize_text, shorten_text

TEXT_COLOUR = "#1f2933"
MUTED_COLOUR = "#66727f"
GUIDE_COLOUR = "#d5dae0"
ACCENT_COLOUR = "#1d5f9e"
# Okabe and Ito's colour-blind-safe palette, without its yellow.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1f2933")
_FIGURE_WIDTH_INCHES = 9.0
_LINE_STYLES = ("-", "--", ":", "-.")
_RC_PARAMS = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # automatic title positioning takes a fifth of the drawing time
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "grid.color": "#e8ebee",
    "svg.fonttype": "none",
    "svg.hashsalt": "fera",
    "text.color": TEXT_COLOUR,
    "axes.labelcolor": TEXT_COLOUR,
    "xtick.labelcolor": TEXT_COLOUR,
    "ytick.labelcolor": TEXT_COLOUR,
    "axes.edgecolor": MUTED_COLOUR,
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
}


class Plot(Figure):
    """A figure that a notebook displays even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return _render_figure(self, "png")


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply this package's style in place of the user's matplotlibrc. Also a decorator."""
    with matplotlib.style.context(["default", _RC_PARAMS]):
        yield


def create_subplots(
    axes_count: int = 1, column_count: int = 1, *, row_height: float
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `axes_count` axes, in rows that are `row_height` inches high."""
    row_count = ceil(axes_count / column_count)
    figure = Plot(figsize=(_FIGURE_WIDTH_INCHES, row_count * row_height), layout="constrained")
    grid = figure.add_gridspec(row_count, column_count)
    return figure, [figure.add_subplot(grid[i]) for i in range(axes_count)]


def format_label(text: object, max_length: int = 28) -> str:
    """Shorten a user's `text` for a plot, and escape the dollars that would start mathtext."""
    return shorten_text(sanitize_text(text), max_length).replace("$", r"\$")


def get_line_style(index: int) -> dict[str, Any]:
    """Return the `color` and `linestyle` keywords of the series at `index`."""
    style_index, colour_index = divmod(index, len(PALETTE))
    return {
        "color": PALETTE[colour_index],
        "linestyle": _LINE_STYLES[style_index % len(_LINE_STYLES)],
    }


def render_svg(figure: Figure) -> bytes:
    """Return `figure` as SVG without metadata, so that equal plots give equal bytes."""
    return _render_figure(figure, "svg", dict.fromkeys(("Creator", "Date", "Format", "Type")))


@use_plot_style()
def _render_figure(figure: Figure, format: str, metadata: dict[str, None] | None = None) -> bytes:
    with io.BytesIO() as file, warnings.catch_warnings():
        # matplotlib's font lacks many scripts; for SVG, the reader's browser supplies them.
        warnings.filterwarnings(
            "ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not"
        )
        figure.savefig(file, format=format, metadata=metadata)
        return file.getvalue()
