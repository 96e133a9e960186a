"""Select training samples. A subject's samples depend on no other subject's labels."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from fera_dist.config.experiment import TrainDatasetConfig
from fera_dist.errors import InputError
from fera_dist.tracks.selection import get_evenly_spaced_indices


@dataclass(frozen=True)
class Quota:
    """One subject's number of samples, and the sum of the quotas of the subjects before it."""

    size: int
    offset: int = 0


def assign_quotas(frame_counts: Mapping[str, int], budget: int) -> dict[str, Quota]:
    """Divide `budget` equally among subjects, giving none more than its `frame_counts`.

    `frame_counts` includes frames without a label or a face, so that no subject's quota depends on
    another's labels or appearance. The remainder goes to subjects in the order of a hash.

    >>> quotas = assign_quotas({"a": 2, "b": 50, "c": 50}, 10)
    >>> {subject: quota.size for subject, quota in sorted(quotas.items())}
    {'a': 2, 'b': 4, 'c': 4}
    """
    subjects = sorted(frame_counts, key=lambda name: sha256(b"rows" + name.encode()).digest())
    sizes = _divide_equally(budget, [frame_counts[subject] for subject in subjects])
    offsets = np.cumsum(sizes) - sizes
    quotas = map(Quota, sizes.tolist(), offsets.tolist(), strict=True)
    return dict(zip(subjects, quotas, strict=True))


def get_candidate_frames(
    dataset: TrainDatasetConfig, frames: np.ndarray, labels: np.ndarray, apex: np.ndarray | None
) -> np.ndarray:
    """Return those of `frames` that `dataset.frames` allows as training samples.

    `frames` are the indices of one clip's coded frames that have a face. They index the clip's
    (frames, targets) `labels` and its `apex` column, which is None if the clip has none.
    """
    if dataset.frames == "spread":
        return frames
    if dataset.frames == "apex":
        return frames[:0] if apex is None else frames[apex[frames] == 1]
    if dataset.frames == "combinations":
        middle_indices = [group[len(group) // 2] for group in _group_by_labels(labels[frames])]
        return frames[np.sort(middle_indices).astype(int)]
    return frames[frames % dataset.frames == 0]


def validate_apex_marks(dataset_name: str, dataset: TrainDatasetConfig, has_apex: bool) -> None:
    """Raise an InputError if `dataset` trains on apex frames and `has_apex` is False."""
    if dataset.frames == "apex" and not has_apex:
        raise InputError(
            f'{dataset_name} has frames = "apex", but its labels mark no apex; add a column apex '
            "to its per-frame files, or choose other frames."
        )


def select_samples(clip_index: np.ndarray, labels: np.ndarray, quota: Quota) -> np.ndarray:
    """Return the sorted indices of at most `quota.size` of one subject's n candidate frames.

    `clip_index` is (n,) and `labels` is (n, targets). Each combination of labels gets an equal
    count, those with the rarest positives first, and spreads it equally over its clips and evenly
    within them.
    """
    if len(clip_index) <= quota.size:
        return np.arange(len(clip_index))
    combinations = _rank_combinations(labels)
    if quota.size < len(combinations):
        combinations = _select_combinations(combinations, labels, quota)
    selected = [np.empty(0, int)]
    combination_counts = _divide_equally(quota.size, [len(indices) for indices in combinations])
    for indices, combination_count in zip(combinations, combination_counts, strict=True):
        clips = [indices[group] for group in _group_by_key(clip_index[indices])]
        if combination_count < len(clips):
            clips = [clips[i] for i in get_evenly_spaced_indices(len(clips), combination_count)]
        clip_counts = _divide_equally(combination_count, [len(clip) for clip in clips])
        for clip, clip_count in zip(clips, clip_counts, strict=True):
            selected.append(clip[get_evenly_spaced_indices(len(clip), clip_count)])
    return np.sort(np.concatenate(selected))


def _select_combinations(
    combinations: list[np.ndarray], labels: np.ndarray, quota: Quota
) -> list[np.ndarray]:
    """Return `quota.size` of `combinations`, preferring those that add a class of some target.

    If the quota is too small for all classes, successive subjects continue a cycle through them
    from `quota.offset`. A fixed order would give the same classes for every subject.
    """
    sampled_classes: set[tuple[int, int]] = set()
    required = {}
    redundant = []
    for indices in combinations:
        values = _encode_labels(labels[indices[0]])
        classes = {(target, value) for target, value in enumerate(values.tolist()) if value >= 0}
        if classes <= sampled_classes:
            redundant.append(indices)
        else:
            required[tuple(values)] = indices
            sampled_classes |= classes
    cycle = [required[values] for values in sorted(required)]
    if quota.size >= len(cycle):
        return [*cycle, *redundant][: quota.size]
    return [cycle[(quota.offset + step) % len(cycle)] for step in range(quota.size)]


def _rank_combinations(labels: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each combination in the (n, targets) `labels`, in order of priority.

    A combination belongs to its rarest positive target. The targets are visited round-robin, the
    rarest first and the all-negative combinations second, so that a target with more combinations
    than the quota cannot displace the others.
    """
    is_positive = labels > 0
    positive_counts = is_positive.sum(0)
    negative_priority = positive_counts[positive_counts > 0].min(initial=len(labels)) + 0.5
    combinations = sorted(_group_by_labels(labels), key=len, reverse=True)
    round_by_target = Counter[int]()
    sort_keys = []
    for indices in combinations:
        positive_targets = np.flatnonzero(is_positive[indices[0]])
        if len(positive_targets):
            target = int(positive_targets[positive_counts[positive_targets].argmin()])
            priority = positive_counts[target]
        else:
            target = -1
            priority = negative_priority
        sort_keys.append((round_by_target[target], priority))
        round_by_target[target] += 1
    order = sorted(range(len(combinations)), key=sort_keys.__getitem__)
    return [combinations[index] for index in order]


def _encode_labels(labels: np.ndarray) -> np.ndarray:
    """Return `labels` as integer classes, with -1 where they are not coded."""
    return np.nan_to_num(labels, nan=-1).round().astype(int)


def _group_by_labels(labels: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each distinct row of the (n, targets) `labels`."""
    _, combination_index = np.unique(_encode_labels(labels), axis=0, return_inverse=True)
    return _group_by_key(combination_index)


def _group_by_key(keys: np.ndarray) -> list[np.ndarray]:
    """Return the indices of each distinct value of the (n,) `keys`, in ascending order."""
    if not len(keys):
        return []
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)


def _divide_equally(total: int, capacities: Sequence[int]) -> np.ndarray:
    """Divide `total` into equal counts up to `capacities`. Earlier counts get the remainder."""
    limits = np.array(capacities, int)
    levels = range(total + 1)
    level = bisect_right(levels, total, key=lambda level: np.minimum(limits, level).sum()) - 1
    counts = np.minimum(limits, level)
    counts[np.flatnonzero(limits > level)[: total - counts.sum()]] += 1
    return counts
