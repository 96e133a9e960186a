"""Convert an item's labels, in any supported format, to one value for each frame."""

import numpy as np

from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.items import Item
from fera_dist.datasets.label_files import read_item_labels


def load_frame_labels(item: Item, timestamps: np.ndarray) -> dict[str, np.ndarray]:
    """Return the labels of `item` at `timestamps`, (n,) increasing seconds from the first frame.

    Each label is an (n,) float32 array, NaN where not coded, under a name such as "AU01" or
    "AU01_r" or, if given, "speech", "apex" or "neutral". Raises InputError for labels that extend
    past the video, count frames from 1 or contradict the manifest's value for the whole item.

    >>> from pathlib import Path
    >>> smile = Item("a.mp4", Path("a.mp4"), aus=(("AU12", 1.0),))
    >>> load_frame_labels(smile, np.arange(3) / 25)
    {'AU12': array([1., 1., 1.], dtype=float32)}
    """
    diagnostics = Diagnostics()
    labels = collect_frame_labels(item, timestamps, diagnostics)
    diagnostics.raise_errors(str(item.labels))
    return labels


def collect_frame_labels(
    item: Item, timestamps: np.ndarray, diagnostics: Diagnostics
) -> dict[str, np.ndarray]:
    """Like `load_frame_labels`, but add errors to `diagnostics` and return what can be read."""
    constant_labels = (*item.aus, ("neutral", 1.0)) if item.neutral else item.aus
    labels = {name: np.full(len(timestamps), value, np.float32) for name, value in constant_labels}
    if item.labels is None or item.label_keys == ():  # The manifest reader reported the cause.
        return labels
    with diagnostics.collect_errors():
        file_labels = read_item_labels(item, item.labels, diagnostics)
        for name, values in file_labels.iter_frame_values(item, np.asarray(timestamps, float)):
            if name in labels:
                conflicting_frames = np.flatnonzero(np.abs(labels[name] - values) > 0)
                if conflicting_frames.size:
                    frame = conflicting_frames[0]
                    diagnostics.add_error(
                        f"{item.location}: {name} is given as {labels[name][frame]:g}, and by "
                        f"{item.labels} as {values[frame]:g} at frame {frame}; keep one."
                    )
                values = np.fmax(labels[name], values)
            labels[name] = values
    return dict(sorted(labels.items()))
