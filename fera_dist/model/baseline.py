"""Subtracting each subject's mean in kernel space.

An SVM is trained on centred kernels, and the centring is absorbed in its coefficients. A score is
then ``g(x) - mean g(references) + b``, and histograms stay integers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist.datasets import load_frame_labels
from fera_dist.errors import InputError
from fera_dist.tracks.face_batch import OK
from fera_dist.tracks.items import TrackedItem, TrackTable
from fera_dist.tracks.selection import get_evenly_spaced_indices, split_indices

MAX_REFERENCE_FRAMES = 64
MIN_BASELINE_FRAMES = 32  # with fewer, the mean is mostly the expression itself

type RowGetter = Callable[[slice | np.ndarray], np.ndarray]  # returns those rows of a matrix


def select_references(baseline: str, subject: str, is_neutral: np.ndarray) -> np.ndarray:
    """Return the indices of the references among the usable frames of `subject`.

    `is_neutral` has an element for each of those frames. Only the neutral `baseline` reads it.
    """
    if baseline == "neutral":
        neutral_indices = np.flatnonzero(is_neutral)
        if not len(neutral_indices):
            raise InputError(
                f'baseline = "neutral" needs a neutral face of {subject}; mark an item or some '
                "frames in a column neutral."
            )
        return neutral_indices[
            get_evenly_spaced_indices(len(neutral_indices), MAX_REFERENCE_FRAMES)
        ]
    if len(is_neutral) < MIN_BASELINE_FRAMES:
        raise InputError(
            f'baseline = "subject" needs {MIN_BASELINE_FRAMES} frames of each person, and '
            f"{subject} has {len(is_neutral)} with a face. Add video under the same subject, or "
            "use no baseline."
        )
    return get_evenly_spaced_indices(len(is_neutral), MAX_REFERENCE_FRAMES)


def select_reference_frames(
    baseline: str, tracked_items: Sequence[TrackedItem]
) -> list[np.ndarray]:
    """Return the reference frames in each of `tracked_items`, which all show one subject."""
    usable_frames = [tracked.usable_frames for tracked in tracked_items]
    is_neutral = np.concatenate(
        [
            _load_neutral_mask(baseline, tracked)[frames]
            for tracked, frames in zip(tracked_items, usable_frames, strict=True)
        ]
    )
    first_item = tracked_items[0].item
    indices = select_references(baseline, first_item.subject or first_item.name, is_neutral)
    return split_indices(indices, usable_frames)


def _load_neutral_mask(baseline: str, tracked: TrackedItem) -> np.ndarray:
    labels = load_frame_labels(tracked.item, tracked.timestamps) if baseline == "neutral" else {}
    return labels.get("neutral", np.zeros(tracked.clip.frame_count)) == 1


def offset_scores(
    raw_scores: np.ndarray, baseline_means: np.ndarray | None, intercepts: np.ndarray
) -> np.ndarray:
    """Return the (rows, targets) `raw_scores` less any `baseline_means`, plus `intercepts`."""
    scores = raw_scores.astype(float)
    if baseline_means is not None:
        scores -= baseline_means
    return scores + intercepts


@dataclass(frozen=True, eq=False)
class SubjectBaselines:
    """The subject of each row, from 0 (or -1 for none), and which rows are references."""

    subject_index: np.ndarray
    is_reference: np.ndarray

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean of the (rows, k) `values` over each subject's references.

        The result is (subjects + 1, k): NaN for a subject without references, and at index -1.
        """
        return self._compute_means(values.__getitem__, values.shape[1])

    def compute_row_means(self, values: np.ndarray) -> np.ndarray:
        """Return, for each row of `values`, the mean over its subject's references."""
        return self.compute_means(values.astype(float))[self.subject_index]

    def _compute_means(self, get_rows: RowGetter, column_count: int) -> np.ndarray:
        means = np.full((self.subject_index.max(initial=-1) + 2, column_count), np.nan)
        rows = np.flatnonzero(self.is_reference)
        rows = rows[np.argsort(self.subject_index[rows], kind="stable")]
        subjects, starts = np.unique(self.subject_index[rows], return_index=True)
        for subject, subject_rows in zip(subjects, np.split(rows, starts[1:]), strict=False):
            means[subject] = get_rows(subject_rows).mean(0, dtype=float)
        return means

    def centre_kernel(self, get_kernel_rows: RowGetter) -> RowGetter:
        """Return the kernel between rows from which their subject's mean has been subtracted."""
        mean_to_row = self._compute_means(get_kernel_rows, len(self.subject_index))
        mean_to_mean = self.compute_means(mean_to_row.T)
        mean_to_mean = (mean_to_mean + mean_to_mean.T) / 2

        def get_centred_rows(rows: slice | np.ndarray) -> np.ndarray:
            subjects = self.subject_index[rows]
            correction = mean_to_row[subjects] + mean_to_row[:, rows].T.take(self.subject_index, 1)
            correction -= mean_to_mean[subjects].take(self.subject_index, 1)
            return np.subtract(get_kernel_rows(rows), correction, out=correction)

        return get_centred_rows

    def absorb_centring(self, coef: np.ndarray) -> np.ndarray:
        """Return coefficients on the plain kernel that act as `coef` does on centred samples."""
        coef_sums = np.bincount(self.subject_index, coef)
        reference_counts = np.bincount(self.subject_index, self.is_reference)
        coef_per_reference = coef_sums / np.maximum(reference_counts, 1)
        return coef - self.is_reference * coef_per_reference[self.subject_index]


def assign_baselines(
    baseline: str,
    table: TrackTable,
    item_subjects: np.ndarray,
    reference_frames: Sequence[np.ndarray],
) -> SubjectBaselines:
    """Return the baseline of each row of `table`.

    The primary face of item i is the subject `item_subjects[i]`, with `reference_frames[i]`. Any
    other face is a subject of its own, and has references only under the subject `baseline`, if it
    is usable in enough frames.
    """
    is_reference = np.zeros(len(table), bool)
    for item_index, frames in enumerate(reference_frames):
        is_reference[table.get_primary_rows(item_index, frames)] = True
    is_secondary = table.face_id > 0
    if baseline == "subject":
        for track_id in np.unique(table.track_id[is_secondary]):
            item_index = int(table.item_index[track_id])
            rows = np.arange(table.item_starts[item_index], table.item_starts[item_index + 1])
            rows = rows[(table.track_id[rows] == track_id) & (table.faces.status[rows] == OK)]
            if len(rows) >= MIN_BASELINE_FRAMES:
                is_reference[rows[get_evenly_spaced_indices(len(rows), MAX_REFERENCE_FRAMES)]] = (
                    True
                )
    secondary_subjects = item_subjects.max() + table.track_id
    subjects = np.where(is_secondary, secondary_subjects, item_subjects[table.item_index])
    return SubjectBaselines(np.unique(subjects, return_inverse=True)[1], is_reference)
