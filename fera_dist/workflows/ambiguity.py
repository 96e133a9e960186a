"""Find the items in which it is not known which face the labels describe."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, compress

import numpy as np

from fera_dist.errors import InputError
from fera_dist.messages import truncate_list
from fera_dist.tracks.items import TrackedItem
from fera_dist.workflows.dataset_loader import LabelledItem

MAX_AMBIGUOUS_FRACTION = 0.02  # of one dataset's labelled frames
_MAX_LISTED_ITEMS = 20
FACE_HINT = (
    "Set face to left, right or largest: for one item in the manifest's column face, or for a "
    'whole dataset in the experiment, as in mine = {manifest = "manifest.csv", face = "left"}.'
)


def find_ambiguous(tracked_items: Sequence[TrackedItem]) -> np.ndarray:
    """Return a mask of the `tracked_items` whose primary face may not be the labelled one.

    That is so if `face` is not set and another face has a similar size, or if two values of `face`
    for one file select the same face, since one of the two subjects has then not been found.
    """
    is_ambiguous = np.array(
        [tracked.item.face is None and tracked.has_similar_face for tracked in tracked_items], bool
    )
    indices_by_tracks = defaultdict(list)
    for index, tracked in enumerate(tracked_items):
        indices_by_tracks[tracked.item.path, tracked.clip.get_track_key(0)].append(index)
    for indices in indices_by_tracks.values():
        for pair in combinations(indices, 2):
            first, second = (tracked_items[index] for index in pair)
            if (
                first.item.subject != second.item.subject
                and first.item.face_rule != second.item.face_rule
                and len(first.usable_frames)
                and np.array_equal(first.primary_rows, second.primary_rows)
            ):
                is_ambiguous[[*pair]] = True
    return is_ambiguous


def validate_ambiguous_fraction(
    items: Sequence[LabelledItem], labels: Sequence[np.ndarray], is_ambiguous: np.ndarray
) -> None:
    """Raise InputError if the `items` in `is_ambiguous` hold too many of a dataset's labels.

    `labels` has a (frames, targets) array for each item, with NaN where it is not coded.
    """
    frame_counts = np.array([(~np.isnan(values)).any(1).sum() for values in labels])
    datasets = np.array([labelled.dataset for labelled in items])
    for dataset in dict.fromkeys(datasets[is_ambiguous].tolist()):
        in_dataset = (datasets == dataset) & (frame_counts > 0)
        labelled_count = frame_counts[in_dataset].sum()
        ambiguous_count = frame_counts[in_dataset & is_ambiguous].sum()
        if ambiguous_count > MAX_AMBIGUOUS_FRACTION * labelled_count:
            names = [labelled.item.name for labelled in compress(items, in_dataset & is_ambiguous)]
            raise InputError(
                f"{describe_ambiguous_items(names)} They hold {ambiguous_count:,} of the "
                f"{labelled_count:,} labelled frames of {dataset}, which is over "
                f"{MAX_AMBIGUOUS_FRACTION:.0%}.\n{FACE_HINT} To go on without an item, list it in "
                "leave_out."
            )


def describe_ambiguous_items(names: Sequence[str]) -> str:
    """Return a sentence that lists the first item `names` and says why they are ambiguous."""
    listing = ", ".join(truncate_list(names, _MAX_LISTED_ITEMS))
    return (
        "It is not known which face the labels describe, because two faces have a similar size or "
        f"two rows select the same face, in these items: {listing}."
    )
