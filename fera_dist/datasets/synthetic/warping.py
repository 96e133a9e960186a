"""The compiled loop that warps the portrait's texture into a frame.

Positions and distances are in face coordinates, unless they are named rows or columns.
"""

import numpy as np

from fera_dist._jit import inline, jit
from fera_dist.datasets.synthetic.portrait import (
    HALF_HEIGHT,
    HALF_WIDTH,
    LIP_HALF_WIDTH,
    LIP_SEAM_Y,
    MOUTH_X,
    TEXTURE_RESOLUTION,
    TOOTH_HEIGHT,
)

# The left, top, right and bottom of the region that moves.
HEAD_BOX = (-85, -80, 85, 120)
# Colours stay this far inside 0..255, so that noise can be added without overflow.
MAX_NOISE = 6
# The head's motion falls to zero over this distance from the edge of HEAD_BOX.
_FADE_DISTANCE = 25
_EYE_X = 22.0
_EYE_HALF_WIDTH = 12.5


@inline
def _locate_cell(table: np.ndarray, x: float, y: float, resolution: int) -> tuple:
    """Return (row, column, row fraction, column fraction) of the point `x`, `y` in `table`."""
    column = min(max((x + HALF_WIDTH) * resolution, 0.0), table.shape[1] - 1.001)
    row = min(max((y + HALF_HEIGHT) * resolution, 0.0), table.shape[0] - 1.001)
    # Unsigned indices let numba omit its test for negative indices.
    return np.uint32(row), np.uint32(column), row - int(row), column - int(column)


@inline
def _interpolate_cell(table: np.ndarray, cell: tuple, channel: int) -> float:
    """Return `channel` of `table` at `cell`, a result of `_locate_cell`, bilinearly."""
    row, column, row_fraction, column_fraction = cell
    next_row = np.uint32(row + 1)
    next_column = np.uint32(column + 1)
    upper_left = table[row, column, channel]
    upper = upper_left + column_fraction * (table[row, next_column, channel] - upper_left)
    lower = table[next_row, column, channel]
    lower += column_fraction * (table[next_row, next_column, channel] - lower)
    return upper + row_fraction * (lower - upper)


@inline
def _warp_eyelid(x: float, y: float, eye_closure: float) -> float:
    """Return the y of the skin at `x`, `y` when the lid covers the fraction `eye_closure`."""
    arch = 1 - ((abs(x) - _EYE_X) / _EYE_HALF_WIDTH) ** 2
    if arch <= 0:
        return y
    lashes_y = 1 - 3.2 * arch
    lid_shift = eye_closure * 6.4 * arch
    fold_y = lashes_y - 6
    lid_top_y = lashes_y - 3.5
    lid_edge_y = lashes_y + lid_shift
    if y <= fold_y or y >= lid_edge_y + 0.6:
        return y
    if y < lid_top_y + lid_shift:
        return fold_y + (y - fold_y) * (lid_top_y - fold_y) / (lid_top_y + lid_shift - fold_y)
    return y - lid_shift * min((lid_edge_y + 0.6 - y) / 0.6, 1.0)


@inline
def _warp_lips(x: float, y: float, lip_gap: float) -> tuple[float, float, float]:
    """Warp the point `x`, `y` for lips that are `lip_gap` apart at their centre.

    Returns:
        The y of the skin at the point, the opacity of the mouth's interior there, and the
        distance below the upper lip.
    """
    lip_gap *= max(1 - ((x - MOUTH_X) / LIP_HALF_WIDTH) ** 2, 0.0)
    distance_above = LIP_SEAM_Y - 0.2 * lip_gap - y
    distance_below = y - LIP_SEAM_Y - 0.8 * lip_gap
    opacity = min(max(0.5 - 1.5 * max(distance_above, distance_below), 0.0), lip_gap, 1.0)
    if distance_above > 0:
        return y + 0.2 * lip_gap * max(1 - distance_above / 10, 0.0), opacity, 0.0
    if distance_below > 0:
        return y - 0.8 * lip_gap * max(1 - distance_below / 32, 0.0), opacity, -distance_above
    return LIP_SEAM_Y, opacity, -distance_above


@jit
def warp_head(
    canvas: np.ndarray, box: tuple, axes: tuple, tables: tuple, state: np.ndarray
) -> None:
    """Render the pixels of `canvas`, (height, width, 3) uint8, that lie in `box`.

    Args:
        canvas: The frame, which is changed in place.
        box: The left, top, right and bottom in pixels.
        axes: The x of each column, and the y of each row.
        tables: The portrait points and the shading at one sample per unit, then the face and
            teeth textures at `TEXTURE_RESOLUTION`.
        state: The head's x shift, y shift, roll and zoom, the lip gap and the eye closure.
    """
    portrait_points, shading, face_texture, teeth_texture = tables
    shift_x, shift_y, roll, zoom, lip_gap, eye_closure = state
    for row in range(box[1], box[3]):
        y = axes[1][row]
        row_weight = min(max(min(y - HEAD_BOX[1], HEAD_BOX[3] - y) / _FADE_DISTANCE, 0.0), 1.0)
        for column in range(box[0], box[2]):
            x = axes[0][column]
            column_weight = min(max((HEAD_BOX[2] - abs(x)) * (1 / _FADE_DISTANCE), 0.0), 1.0)
            motion_weight = row_weight * column_weight
            moved_x = x + motion_weight * (shift_x + zoom * x - roll * (y - LIP_SEAM_Y))
            moved_y = y + motion_weight * (shift_y + zoom * (y - LIP_SEAM_Y) + roll * x)
            cell = _locate_cell(portrait_points, moved_x, moved_y, 1)
            skin_x = _interpolate_cell(portrait_points, cell, 0)
            skin_y = _interpolate_cell(portrait_points, cell, 1)
            mouth_opacity = 0.0
            mouth_depth = 0.0
            if eye_closure > 0 and abs(skin_y) < 10:
                skin_y = _warp_eyelid(skin_x, skin_y, eye_closure)
            elif lip_gap > 0 and abs(skin_x - MOUTH_X) < LIP_HALF_WIDTH:
                skin_y, mouth_opacity, mouth_depth = _warp_lips(skin_x, skin_y, lip_gap)
            cell = _locate_cell(shading, skin_x, skin_y, 1)
            brightness = max(1 - _interpolate_cell(shading, cell, 0), 0.2)
            cell = _locate_cell(face_texture, skin_x, skin_y, TEXTURE_RESOLUTION)
            for channel in range(3):
                colour = brightness * _interpolate_cell(face_texture, cell, channel)
                if mouth_opacity > 0:
                    tooth_y = LIP_SEAM_Y + mouth_depth
                    tooth_cell = _locate_cell(teeth_texture, skin_x, tooth_y, TEXTURE_RESOLUTION)
                    tooth_colour = _interpolate_cell(teeth_texture, tooth_cell, channel)
                    tooth_weight = 0.8 * min(max(TOOTH_HEIGHT - mouth_depth, 0.0), 1.0)
                    cavity_colour = 45 - 14 * channel
                    mouth_colour = tooth_weight * tooth_colour + (1 - tooth_weight) * cavity_colour
                    colour += mouth_opacity * (mouth_colour - colour)
                canvas[row, column, channel] = min(max(colour, MAX_NOISE), 255 - MAX_NOISE)
