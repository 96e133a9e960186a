"""The image regions that the detector searches.

Its input is 192 pixels wide, so a single pass misses very small and very large faces.
"""

import math
from functools import lru_cache

import numpy as np

from fera_dist.faces.crop import Crop

_LEVEL_SCALE = 0.56  # ratio of a tile's side to that of the previous pyramid level
# Enough for some tile to fully contain any face that is too small for the previous level.
_TILE_OVERLAP = 0.2
# In a region of at most this many pixels, any face that is large enough to score is detectable.
_MAX_UNTILED_SIDE = 720
_MAX_LEVELS = 3


@lru_cache(maxsize=16)
def get_search_regions(height: int, width: int) -> tuple[Crop, ...]:
    """Return the regions of a `height` x `width` image, coarsest tiles before finer ones.

    The first is the whole image. The second adds a wide border, for close-ups. The rest are tiles.
    """
    side = float(max(height, width))
    centre_x = (width - 1) / 2
    centre_y = (height - 1) / 2
    regions = [Crop(centre_x, centre_y, side), Crop(centre_x, centre_y, 2 * side)]
    for _ in range(_MAX_LEVELS):
        if side <= _MAX_UNTILED_SIDE:
            break
        side *= _LEVEL_SCALE
        for y in _compute_tile_centres(height, side):
            for x in _compute_tile_centres(width, side):
                regions.append(Crop(x, y, side))
    return tuple(regions)


def _compute_tile_centres(length: int, tile_side: float) -> list[float]:
    """Return the centres of overlapping tiles of `tile_side` that span `length` pixels."""
    if length <= 1.02 * tile_side:
        return [(length - 1) / 2]
    tile_count = 1 + math.ceil((length - tile_side) / ((1 - _TILE_OVERLAP) * tile_side))
    return (np.linspace(tile_side / 2, length - tile_side / 2, tile_count) - 0.5).tolist()
