"""Applying a saved model to items. An item that fails does not affect the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from fera_dist.datasets import Item, read_own_features
from fera_dist.datasets.inputs import list_items, qualify_duplicate_names
from fera_dist.errors import InputError, ItemError
from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import split_into_batches
from fera_dist.features import PrecomputedFeature
from fera_dist.media import get_media_kind
from fera_dist.model.baseline import (
    assign_baselines,
    offset_scores,
    select_reference_frames,
    select_references,
)
from fera_dist.model.postprocessing import Tracklets, apply_postprocessing
from fera_dist.model.serialization import Model, ModelMetadata
from fera_dist.output.prediction_batch import PredictionBatch
from fera_dist.stages.inference import ScoredItem, score_items
from fera_dist.store import Store
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.items import TrackTable
from fera_dist.workflows.preprocess import preprocess_items, validate_features_suit

MAX_BATCH_FRAMES = 20_000


@dataclass(frozen=True, eq=False)
class StoredPrediction:
    """The raw scores of `model` in `store`.

    Attributes:
        model: The model.
        store: The store.
        scored_items: The artifacts of each item that was scored.
        baseline_means: Under a baseline, the mean raw score of each primary face's references.
        errors: The errors of the other items.
    """

    model: Model
    store: Store
    scored_items: dict[Item, ScoredItem]
    baseline_means: dict[Item, np.ndarray]
    errors: list[ItemError]

    def iter_batches(self) -> Iterator[PredictionBatch]:
        """Yield the outputs of a few whole items at a time, so that memory stays bounded."""
        metadata = self.model.metadata
        all_items = [*self.scored_items.values()]
        has_subjects = any(scored.item.subject for scored in all_items)
        has_sequences = any(scored.clip.kind == "sequence" for scored in all_items)
        frame_counts = [scored.clip.frame_count for scored in all_items]
        for indices in split_into_batches(frame_counts, MAX_BATCH_FRAMES):
            item_scores = [all_items[index].read_scores(self.store) for index in indices]
            table = TrackTable([tracked for tracked, _ in item_scores], metadata.rate)
            raw_scores = np.concatenate([scores for _, scores in item_scores])
            row_means = self._get_row_baseline_means(table, raw_scores)
            scores = offset_scores(raw_scores, row_means, self.model.intercepts)
            tracklets = Tracklets(table.tracklet_id, table.frame_rate)
            outputs = apply_postprocessing(metadata.task, scores, metadata.decisions, tracklets)
            yield PredictionBatch(metadata, table, outputs, has_subjects, has_sequences)

    def _get_row_baseline_means(
        self, table: TrackTable, raw_scores: np.ndarray
    ) -> np.ndarray | None:
        """Return the baseline of each row. A primary face's may come from items outside `table`."""
        baseline = self.model.metadata.baseline
        if baseline == "none":
            return None
        baselines = assign_baselines(baseline, table, np.arange(len(table.tracked_items)), [])
        item_means = np.array(
            [self.baseline_means[tracked.item] for tracked in table.tracked_items]
        )
        is_secondary = table.face_id[:, None] > 0
        secondary_means = baselines.compute_row_means(raw_scores)
        return np.where(is_secondary, secondary_means, item_means[table.item_index])


def list_prediction_items(
    metadata: ModelMetadata, inputs: Sequence[Any]
) -> tuple[dict[Item, int], list[ItemError]]:
    """Return each item of `inputs` with the index of its input, and the errors of invalid inputs.

    This reads manifests and directories, and decodes no video.
    """
    if not inputs:
        raise InputError("There is nothing to score; give a video, photo, directory or manifest.")
    needs_labels = metadata.baseline == "neutral"
    data_frame_count = sum(hasattr(source, "columns") for source in inputs)
    input_indices: dict[Item, int] = {}
    errors = []
    for index, source in enumerate(inputs):
        try:
            items = list_items([source], metadata.rate is not None, labels=needs_labels)
        except InputError as error:
            if not hasattr(source, "columns"):
                errors.append(ItemError(str(source), str(error)))
            elif data_frame_count == 1:
                errors.append(ItemError("a data frame", str(error)))
            else:
                errors.append(
                    ItemError(f"the data frame at index {index}", f"Input {index}: {error}")
                )
        else:
            input_indices |= dict.fromkeys(items, index)
    items = qualify_duplicate_names([*input_indices])
    input_indices = dict(zip(items, input_indices.values(), strict=True))
    for subject_items in _group_by_subject(input_indices) if needs_labels else ():
        subject = subject_items[0].subject or subject_items[0].name
        may_be_neutral = [item.neutral or item.labels is not None for item in subject_items]
        try:
            select_references("neutral", subject, np.array(may_be_neutral))
        except InputError as error:
            for item in subject_items:
                errors.append(ItemError(item.name, str(error)))
                del input_indices[item]
    return input_indices, errors


def predict_items(
    executor: Executor, model: Model, input_indices: Mapping[Item, int], store_outlines: bool
) -> StoredPrediction:
    """Store the raw scores of the items of `input_indices`, and compute their baselines.

    With `store_outlines`, each face's head rotation and landmarks are stored too.
    """
    executor.worker_validator.require_paths([model.directory / "model.json"])
    scored_items, errors = _score_valid_items(executor, model, [*input_indices], store_outlines)
    baseline = model.metadata.baseline
    baseline_means: dict[Item, np.ndarray] = {}
    subjects = _group_by_subject({item: input_indices[item] for item in scored_items})
    for subject_items in subjects if baseline != "none" else ():
        try:
            subject_scores = [scored_items[item] for item in subject_items]
            mean = _compute_baseline_mean(executor.store, baseline, subject_scores)
        except InputError as error:
            for item in subject_items:
                errors.append(ItemError(item.name, str(error)))
                del scored_items[item]
        else:
            baseline_means |= dict.fromkeys(subject_items, mean)
    return StoredPrediction(model, executor.store, scored_items, baseline_means, errors)


def _score_valid_items(
    executor: Executor, model: Model, items: Sequence[Item], store_outlines: bool
) -> tuple[dict[Item, ScoredItem], list[ItemError]]:
    """Score `items` with frame counts from packets, and again from a scan where that fails.

    Scoring decodes every frame, which verifies a packet index. Only a scan can name the cause of
    a failure.
    """
    metadata = model.metadata
    packet_indexed_items = []

    @cache
    def count_photos() -> Counter[Path]:
        return Counter(item.path.parent for item in items if get_media_kind(item.path) == "photo")

    def validate_item(item: Item, clip: Clip) -> None:
        if clip.is_packet_indexed:
            packet_indexed_items.append(item)
        if clip.kind == "photo" and any(feature.is_temporal for feature in metadata.features):
            _validate_single_photo(item.path.parent, count_photos()[item.path.parent])
        validate_features_suit(metadata.features, [clip])
        _validate_own_feature_widths(model, clip)

    preprocess = partial(
        preprocess_items,
        executor,
        registration=metadata.registration,
        features=metadata.features,
        validate_item=validate_item,
    )
    clips, item_errors = preprocess(items, allow_packet_index=True)
    scored_items, scoring_errors = score_items(executor, model, clips, store_outlines)
    if failed_items := [item for item in packet_indexed_items if item not in scored_items]:
        scanned_clips, scan_errors = preprocess(failed_items)
        failed_names = {item.name for item in failed_items}
        item_errors = [error for error in item_errors if error.name not in failed_names]
        item_errors += scan_errors
        for item in set(failed_items) - scanned_clips.keys():
            clips.pop(item, None)
        clips |= scanned_clips
        scored_items, scoring_errors = score_items(executor, model, clips, store_outlines)
    return scored_items, [*item_errors, *scoring_errors]


def _validate_single_photo(directory: Path, photo_count: int) -> None:
    """Raise InputError if a temporal model is given several photos of one `directory`."""
    if photo_count > 1:
        raise InputError(
            f"The model describes movement, and {photo_count:,} images in {directory} are "
            "separate photos, which need a model with a static feature such as lgbp. If they are "
            "the frames of one clip, give that directory as a manifest's path."
        )


def _validate_own_feature_widths(model: Model, clip: Clip) -> None:
    for index, feature in enumerate(model.metadata.features):
        if not isinstance(feature, PrecomputedFeature):
            continue
        path = dict(clip.own_features)[feature.name].path
        width = read_own_features(path, clip.frame_count).shape[1]
        expected_width = model.get_feature_width(index)
        if width != expected_width:
            raise InputError(
                f"{path} has {width:,} values a frame, and the model learned {feature.name} "
                f"from {expected_width:,}; compute that feature as it was for training."
            )


def _group_by_subject(input_indices: Mapping[Item, int]) -> list[list[Item]]:
    """Return the items of each subject of each input. An item without a subject is its own group.

    As in a run, two manifests may use one name for different subjects.
    """
    groups = defaultdict(list)
    for item, input_index in input_indices.items():
        groups[input_index, item.subject or item].append(item)
    return [*groups.values()]


def _compute_baseline_mean(
    store: Store, baseline: str, scored_items: Sequence[ScoredItem]
) -> np.ndarray:
    """Return the (targets,) mean raw score of the references among one subject's items."""
    item_scores = [scored.read_scores(store) for scored in scored_items]
    tracked_items = [tracked for tracked, _ in item_scores]
    if not any(len(tracked.usable_frames) for tracked in tracked_items):
        _, first_scores = item_scores[0]
        return np.full(first_scores.shape[1], np.nan)  # a video without a face is no error
    reference_frames = select_reference_frames(baseline, tracked_items)
    reference_scores = [
        scores[tracked.primary_rows[frames]]
        for (tracked, scores), frames in zip(item_scores, reference_frames, strict=True)
    ]
    return np.concatenate(reference_scores).mean(0, dtype=float)
