"""A plot of the attribution of a score to face regions, filters, planes and kernels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, pi
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fera_dist.descriptors import PLANES, Bank
from fera_dist.errors import InputError
from fera_dist.faces import register
from fera_dist.features import Feature, Histogram, get_feature_names
from fera_dist.geometry import EYE_CORNERS, MESH_POINTS, NOSE_BASE, transform_points
from fera_dist.report.canvas import Plot, format_label, use_plot_style

MAX_ROWS = 64
_POSITIVE_COLOUR = "#b2182b"
_NEGATIVE_COLOUR = "#2166ac"
_FACE_SIZE = 128  # pixels on each side of the coordinate system in which the face is drawn
_MAX_ORIENTATION_TICKS = 8


@dataclass(frozen=True, eq=False)
class Panel:
    """One target's contributions: per feature, (planes, filters, rows, columns) or a scalar."""

    heading: str
    contributions: Sequence[np.ndarray]


@use_plot_style()
def plot_attribution(
    title: str, features: Sequence[Feature], panels: Sequence[Panel], face: np.ndarray | None
) -> Plot:
    """Return a figure with a row for each of `panels` and each histogram among `features`.

    Blocks are drawn on the registered `face`, or on a generic outline if `face` is None.
    """
    feature_names = get_feature_names(features)
    histogram_indices = [i for i, values in enumerate(panels[0].contributions) if values.ndim]
    rows_per_panel = max(len(histogram_indices), 1)
    row_count = rows_per_panel * len(panels)
    if row_count > MAX_ROWS:
        raise InputError(
            f"The plot would have {row_count} rows, over the limit of {MAX_ROWS}; "
            "choose fewer targets to explain."
        )
    width_ratios = [1.25, 1.25, 0.65, 0.85] if histogram_indices else [1]
    width = 12 if histogram_indices else 7
    figure = Plot((width, 0.6 + 3.3 * rows_per_panel * len(panels)), layout="constrained")
    figure.suptitle(f"{format_label(title, 130)}\nRed raises the score and blue lowers it.")
    subfigures = figure.subfigures(len(panels), squeeze=False).flat
    for panel, subfigure in zip(panels, subfigures, strict=True):
        subfigure.suptitle(format_label(panel.heading, 100), fontweight="bold", fontsize=11)
        grid = subfigure.add_gridspec(rows_per_panel, len(width_ratios), width_ratios=width_ratios)
        kernel_totals = {
            name: float(values.sum())
            for name, values in zip(feature_names, panel.contributions, strict=True)
        }
        _draw_bar_chart(subfigure.add_subplot(grid[:, -1]), kernel_totals, "By kernel")
        for row, index in enumerate(histogram_indices):
            feature = features[index]
            assert isinstance(feature, Histogram)
            contributions = panel.contributions[index]
            block_axes = subfigure.add_subplot(grid[row, 0])
            filter_axes = subfigure.add_subplot(grid[row, 1])
            plane_axes = subfigure.add_subplot(grid[row, 2])
            _draw_blocks(block_axes, _expand_mirrored_grid(contributions.sum((0, 1))), face)
            block_axes.set_title(f"{feature_names[index]} by block")
            _draw_filters(filter_axes, contributions.sum((0, 2, 3)), feature.descriptor.bank)
            plane_totals = dict(zip(PLANES, contributions.sum((1, 2, 3)), strict=False))
            _draw_bar_chart(plane_axes, plane_totals, "By plane")
    return figure


def _expand_mirrored_grid(contributions: np.ndarray) -> np.ndarray:
    """Return `contributions` (rows, columns) on a square grid.

    A mirrored feature has one value for a block and its mirror image, so each gets half.
    """
    row_count, column_count = contributions.shape
    if column_count == row_count:
        return contributions
    left_half = np.pad(contributions, ((0, 0), (0, row_count - column_count)))
    return (left_half + left_half[:, ::-1]) / 2


def _draw_heatmap(axes: Axes, values: np.ndarray, **style: Any) -> None:
    """Draw `values` on a colour scale that is symmetric about 0, with a colour bar."""
    limit = float(abs(values).max()) or 1.0
    image = axes.imshow(values, "RdBu_r", vmin=-limit, vmax=limit, interpolation="nearest", **style)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.04, 0, 0.05, 1)))


def _draw_blocks(axes: Axes, contributions: np.ndarray, face: np.ndarray | None) -> None:
    """Draw the `contributions` of the blocks over `face`, or over a generic outline."""
    extent = (-0.5, _FACE_SIZE - 0.5, _FACE_SIZE - 0.5, -0.5)
    if face is None:
        for line in _make_face_outline():
            axes.plot(*line.T, color="0.1", linewidth=1.4, solid_capstyle="round")
    else:
        axes.imshow(face, "gray", extent=extent)
    _draw_heatmap(axes, contributions, extent=extent, alpha=0.85 if face is None else 0.5)
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.set_axis_off()


def _draw_filters(axes: Axes, contributions: np.ndarray, bank: Bank | None) -> None:
    """Draw the `contributions` of the Gabor filters of `bank`, by wavelength and orientation."""
    if bank is None:
        axes.set_axis_off()
        return
    _draw_heatmap(axes, contributions.reshape(-1, bank.orientations))
    ticks = range(0, bank.orientations, ceil(bank.orientations / _MAX_ORIENTATION_TICKS))
    axes.set_xticks(ticks, [f"{180 * tick / bank.orientations:.0f}°" for tick in ticks])
    wavelengths = [f"{2 * pi / frequency:.3g}" for frequency in bank.frequencies]
    axes.set_yticks(range(len(wavelengths)), wavelengths)
    axes.set_xlabel("Orientation (90° responds to horizontal lines)")
    axes.set(title="By filter", ylabel="Wavelength in pixels")


def _draw_bar_chart(axes: Axes, contributions: Mapping[str, float], title: str) -> None:
    values = list(contributions.values())
    colours = [_POSITIVE_COLOUR if value > 0 else _NEGATIVE_COLOUR for value in values]
    axes.bar(list(contributions), values, 0.6, color=colours)
    axes.axhline(0, color="0.2", linewidth=0.8)
    axes.set(title=title, xlim=(-0.8, len(values) - 0.2))
    if len(values) > 3:
        axes.tick_params("x", labelrotation=90)


def _make_face_outline() -> list[np.ndarray]:
    """Return the polylines (points, 2) of a generic face, registered like a real one."""
    positions = np.linspace(-1, 1, 41)

    def make_arc(x: float, y: float, half_width: float, sagitta: float) -> np.ndarray:
        return np.c_[x + half_width * positions, y + sagitta * (1 - positions * positions)]

    jaw_angles = positions * 0.62 * pi
    jaw = np.c_[58 * np.sin(jaw_angles), 12 + 80 * np.cos(jaw_angles)]
    nose_base = make_arc(0, 31, 14, 4)
    lips = [make_arc(0, 56, 22, sagitta) for sagitta in (-6, 0.5, 8)]
    lines = [jaw, nose_base, *lips]
    for side in (-1, 1):
        eyelids = [make_arc(25 * side, 0, 11.5, sagitta) for sagitta in (-5, 3.5)]
        eyebrow = make_arc(28 * side, -12, 18, -5)
        nose_side = np.array([(6, 4), (8, 18), (14, 31)]) * (side, 1)
        lines += [*eyelids, eyebrow, nose_side]
    mesh = np.full((MESH_POINTS, 3), np.nan)
    mesh[EYE_CORNERS.ravel(), :2] = [(x, 0) for x in (-36.5, -13.5, 13.5, 36.5)]
    mesh[NOSE_BASE, :2] = [(x, 35) for x in (-6, 0, 6)]
    transform = register(np.zeros((8, 8, 3), np.uint8), mesh, _FACE_SIZE)[1]
    return [transform_points(line, transform) for line in lines]
