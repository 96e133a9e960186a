"""Users' own per-frame features, named in a manifest's ``feature_<name>`` columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.items import Item
from fera_dist.errors import InputError

FEATURE_COLUMN_PREFIX = "feature_"
MAX_FEATURE_WIDTH = 2**20


def read_own_features(path: Path, frame_count: int) -> np.ndarray:
    """Memory-map the .npy file at `path` as (frame_count, d). A photo's may be saved as (d,)."""
    array = _map_array(path)
    if array.ndim == 1:
        array = array[None] if frame_count == 1 else array[:, None]
    if array.ndim != 2 or len(array) != frame_count or array.dtype.kind not in "buif":
        raise InputError(
            f"{path} contains {array.dtype} of shape {array.shape}, and its video has "
            f"{frame_count:,} frames; save one row of numbers for each frame, with NaN where there "
            "are none."
        )
    if not 0 < array.shape[1] <= MAX_FEATURE_WIDTH:
        raise InputError(
            f"{path} has {array.shape[1]:,} values per frame; use 1 to {MAX_FEATURE_WIDTH:,}."
        )
    return array


def validate_own_feature_widths(items: Sequence[Item], names: Iterable[str]) -> None:
    """Raise InputError unless, for each feature in `names`, all files of `items` have one width.

    The error names each file whose width is not the most common one. Only headers are read.
    """
    diagnostics = Diagnostics()
    for name in names:
        width_by_path = {}
        for item in items:
            if path := dict(item.features).get(name):
                with diagnostics.collect_errors():
                    width_by_path[path] = _read_width(path, item.path)
        if not width_by_path:
            continue
        expected_width = Counter(width_by_path.values()).most_common(1)[0][0]
        example = next(path for path, width in width_by_path.items() if width == expected_width)
        for path, width in width_by_path.items():
            if width != expected_width:
                diagnostics.add_error(
                    f"{path} has width {width:,}, not {expected_width:,} as {example} has; save "
                    f"every file of {FEATURE_COLUMN_PREFIX}{name} with the same number of values "
                    "per frame."
                )
    diagnostics.raise_errors("The set of feature files")


def _map_array(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, "r")
    except Exception as error:  # NumPy's header parser raises many exception types.
        raise InputError(f"Cannot read {path} ({error}); write it with numpy.save.") from None


def _read_width(path: Path, media_path: Path) -> int:
    """Return the number of values per frame in `path`, the feature file of `media_path`."""
    shape = _map_array(path).shape
    if len(shape) == 2:
        return shape[1]
    if len(shape) != 1:
        raise InputError(f"{path} has shape {shape}; save an array of shape (frames, values).")
    from fera_dist.media import get_media_kind
    from fera_dist.media.sequences import list_sequence_names

    kind = get_media_kind(media_path)
    is_single_frame = kind == "photo" or (
        kind == "sequence" and len(list_sequence_names(media_path)) == 1
    )
    return shape[0] if is_single_frame else 1
