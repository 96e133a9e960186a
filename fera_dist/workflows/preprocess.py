"""The first step of every workflow: probe the items, validate them and collect their errors."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from fera_dist.datasets import Item
from fera_dist.errors import InputError, ItemError
from fera_dist.execution.executor import Executor
from fera_dist.faces import Registration
from fera_dist.features import Feature, PrecomputedFeature, get_default_features
from fera_dist.stages.probing import probe_items
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.items import ASSUMED_FRAME_RATE


def preprocess_items(
    executor: Executor,
    items: Sequence[Item],
    registration: Registration,
    features: Sequence[Feature],
    validate_item: Callable[[Item, Clip], None] | None = None,
    allow_packet_index: bool = False,
) -> tuple[dict[Item, Clip], list[ItemError]]:
    """Return the clip of each of `items` that is usable, and the errors of the others.

    Args:
        executor: Runs the tasks.
        items: The items.
        registration: How their faces will be registered.
        features: The features that will be extracted.
        validate_item: Raises InputError for an item that the workflow cannot use. The default
            checks that `features` can be extracted from it.
        allow_packet_index: Leave frame counts from packets unverified, for a workflow that will
            decode every frame anyway.
    """
    own_feature_names = get_own_feature_names(features)
    clips, errors = probe_items(
        executor, items, registration, own_feature_names, allow_packet_index
    )
    valid_clips = {}
    for item, clip in clips.items():
        try:
            if validate_item:
                validate_item(item, clip)
            else:
                validate_features_suit(features, [clip])
        except InputError as error:
            errors.append(ItemError(item.name, str(error)))
        else:
            valid_clips[item] = clip
    index_by_name = {item.name: index for index, item in enumerate(items)}
    return valid_clips, sorted(errors, key=lambda error: index_by_name[error.name])


def validate_features_suit(features: Sequence[Feature], clips: Sequence[Clip]) -> None:
    """Raise InputError if one of `features` cannot be extracted from one of `clips`."""
    for feature in features:
        for clip in clips:
            if feature.is_temporal and clip.kind == "photo":
                raise InputError(
                    f"{feature.kind} describes movement, and {clip.file.path} is a photo. Photos "
                    "need a static feature such as lgbp, and a model trained with it."
                )
            if feature.needs_landmarks and clip.is_aligned:
                raise InputError(
                    f"{feature.kind} needs landmarks, and {clip.file.path} is marked aligned, so "
                    "it has none. Use histogram features, or let the tracker find the face."
                )


def get_own_feature_names(features: Iterable[Feature]) -> tuple[str, ...]:
    """Return the sorted names of the user's own arrays that `features` read."""
    return tuple(
        sorted({feature.name for feature in features if isinstance(feature, PrecomputedFeature)})
    )


def select_default_features(clips: Sequence[Clip], task: str = "au") -> tuple[Feature, ...]:
    """Return the default features for `task` that can be extracted from all `clips`."""
    has_photos = any(clip.kind == "photo" for clip in clips)
    has_landmarks = not any(clip.is_aligned for clip in clips)
    return get_default_features(task, photos=has_photos, landmarks=has_landmarks)


def get_median_frame_rate(clips: Sequence[Clip]) -> float | None:
    """Return the median frame rate of `clips`, or None if all are photos."""
    if frame_rates := [clip.frame_rate for clip in clips if clip.frame_rate]:
        return round(float(np.median(frame_rates)), 3)
    return ASSUMED_FRAME_RATE if any(clip.kind != "photo" for clip in clips) else None
