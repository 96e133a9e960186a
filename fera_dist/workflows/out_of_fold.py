"""The held-out predictions of an experiment: which SVM scores each item, and its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fera_dist.evaluation.scored_dataset import ScoredDataset
from fera_dist.model.baseline import assign_baselines
from fera_dist.model.postprocessing import (
    FrameOutputs,
    PostprocessingParams,
    apply_postprocessing,
    vote_emotions,
)
from fera_dist.output.frame_tables import build_frame_table, get_row_order
from fera_dist.stages.fitting import FoldModel
from fera_dist.stages.tuning import read_held_out_scores
from fera_dist.store import ArtifactKey, Store
from fera_dist.tracks.items import TrackTable
from fera_dist.training.folds import FINAL_FOLD, Fold, get_fold_indices
from fera_dist.training.held_out import OUTER, UNSCORED, HeldOutRows
from fera_dist.workflows.dataset_loader import LabelledItem
from fera_dist.workflows.labelled_faces import LabelledFaces
from fera_dist.workflows.planning import ExperimentPlan

TEST_FOLD = "test"  # the fold name of the items of test sets, in the outputs


@dataclass(frozen=True, eq=False)
class HeldOutData:
    """The items that some SVM of an experiment has not seen.

    Attributes:
        items: The items.
        labels: For each, the (frames, targets) labels that may be evaluated.
        fold_names: For each, the outer fold that holds it out, or None if it only serves tuning.
        table: Their faces.
        rows: The same rows, as tuning tasks read them.
    """

    items: list[LabelledItem]
    labels: list[np.ndarray]
    fold_names: list[str | None]
    table: TrackTable
    rows: HeldOutRows

    @cached_property
    def evaluated_items(self) -> dict[str, list[int]]:
        """The indices of the items that an outer fold holds out, by dataset."""
        item_indices: dict[str, list[int]] = {}
        for index, labelled in enumerate(self.items):
            if self.fold_names[index] is not None:
                item_indices.setdefault(labelled.dataset, []).append(index)
        return item_indices


def select_held_out_data(
    plan: ExperimentPlan, faces: LabelledFaces, folds: Sequence[Fold]
) -> HeldOutData:
    """Return the items of `plan` that an outer or inner fold of `folds` holds out."""
    all_splits = _assign_splits(plan, folds)
    indices = np.flatnonzero((all_splits != UNSCORED).any(1)).tolist()
    splits = all_splits[indices]
    table = TrackTable([faces.tracked_items[index] for index in indices], plan.experiment.rate)
    item_labels = [_get_evaluated_labels(plan, faces, index) for index in indices]
    row_labels = np.full((len(table), len(plan.targets)), np.nan, np.float32)
    for item_index, tracked in enumerate(table.tracked_items):
        frames = tracked.usable_frames
        row_labels[table.get_primary_rows(item_index, frames)] = item_labels[item_index][frames]
    reference_frames = [faces.reference_frames[index] for index in indices]
    baselines = assign_baselines(
        plan.experiment.baseline, table, faces.subject_index[indices], reference_frames
    )
    rows = HeldOutRows(
        splits=splits,
        item_index=table.item_index,
        tracklet_id=table.tracklet_id,
        frame_rate=table.frame_rate,
        labels=row_labels,
        subject_index=baselines.subject_index,
        is_reference=baselines.is_reference,
    )
    names = [TEST_FOLD if fold.name == FINAL_FOLD else fold.name for fold in folds]
    fold_names = [names[mask.argmax()] if mask.any() else None for mask in splits == OUTER]
    items = [plan.items[index] for index in indices]
    return HeldOutData(items, item_labels, fold_names, table, rows)


def _assign_splits(plan: ExperimentPlan, folds: Sequence[Fold]) -> np.ndarray:
    """Return (items, folds): the split of each fold whose SVM has not seen the item."""
    train_datasets = plan.experiment.train
    subjects = [labelled.subject for labelled in plan.items]
    is_test = np.array([labelled.dataset in plan.experiment.test for labelled in plan.items])
    is_cross_validated = np.array(
        [
            labelled.dataset in train_datasets and not train_datasets[labelled.dataset].only_train
            for labelled in plan.items
        ]
    )
    splits = np.full((len(subjects), len(folds)), UNSCORED)
    for fold_index, fold in enumerate(folds):
        subject_splits = get_fold_indices([fold.held_out, *fold.inner_folds], subjects)
        splits[is_cross_validated, fold_index] = subject_splits[is_cross_validated]
        if fold.name == FINAL_FOLD:
            splits[is_test, fold_index] = OUTER
    return splits


def _get_evaluated_labels(
    plan: ExperimentPlan, faces: LabelledFaces, item_index: int
) -> np.ndarray:
    """Return one item's labels, less those that the marks of a neutral baseline give away."""
    labels = faces.labels[item_index]
    if plan.experiment.baseline != "neutral":
        return labels
    if plan.items[item_index].item.neutral:
        return np.full_like(labels, np.nan)
    labels = labels.copy()
    labels[faces.reference_frames[item_index]] = np.nan
    return labels


def predict_out_of_fold(
    store: Store,
    fold_models: Sequence[FoldModel],
    held_out: HeldOutData,
    score_keys: Sequence[ArtifactKey],
    postprocessing: Sequence[Sequence[PostprocessingParams]],
) -> FrameOutputs:
    """Return the outputs of each row of `held_out` from the outer fold that holds it out.

    `score_keys` are the raw scores, and `postprocessing` has each fold's parameters. Values are
    rounded to float32, so that metrics agree with the table of predictions.
    """
    outputs = FrameOutputs(*np.full((3, *held_out.rows.labels.shape), np.nan))
    for fold_index, model in enumerate(fold_models):
        rows = np.flatnonzero(held_out.rows.get_row_splits(fold_index) == OUTER)
        scores, tracklets = read_held_out_scores(
            store, model, fold_index, held_out.rows, score_keys, rows
        )
        task = model.search_config.task
        fold_outputs = apply_postprocessing(task, scores, postprocessing[fold_index], tracklets)
        outputs.score[rows] = fold_outputs.score.astype(np.float32)
        outputs.y_pred[rows] = fold_outputs.y_pred.astype(np.float32)
        outputs.probability[rows] = fold_outputs.probability.astype(np.float32)
    return outputs


def split_by_dataset(
    plan: ExperimentPlan, held_out: HeldOutData, outputs: FrameOutputs
) -> dict[str, ScoredDataset]:
    """Return the labels and `outputs` of the primary face in each frame of each dataset."""
    table = held_out.table
    primary_track_rows = np.flatnonzero(table.face_id <= 0)
    first_rows = primary_track_rows[np.searchsorted(primary_track_rows, table.item_starts[:-1])]
    clip_emotions = vote_emotions(outputs, table.track_id)[first_rows]
    datasets = {}
    for dataset, item_indices in held_out.evaluated_items.items():
        tracked_items = [table.tracked_items[index] for index in item_indices]
        frame_counts = [tracked.clip.frame_count for tracked in tracked_items]
        item_index = np.repeat(np.arange(len(item_indices)), frame_counts)
        primary_rows = np.concatenate([tracked.primary_rows for tracked in tracked_items])
        rows = table.item_starts[item_indices][item_index] + primary_rows
        is_unscored = primary_rows[:, None] < 0
        subjects = [held_out.items[index].subject for index in item_indices]
        subject_names, subject_index = np.unique(subjects, return_inverse=True)
        datasets[dataset] = ScoredDataset(
            task=plan.experiment.task,
            targets=plan.targets,
            subjects=tuple(subject_names.tolist()),
            subject_by_item=subject_index,
            emotion_by_item=clip_emotions[item_indices],
            item_by_frame=item_index,
            y_true=np.concatenate([held_out.labels[index] for index in item_indices]).astype(float),
            score=np.where(is_unscored, np.nan, outputs.score[rows]),
            y_pred=np.where(is_unscored, np.nan, outputs.y_pred[rows]),
        )
    return datasets


def build_prediction_tables(
    plan: ExperimentPlan, held_out: HeldOutData, outputs: FrameOutputs
) -> tuple[pa.Table, pa.Table]:
    """Return the tables of predictions.csv and of tables/labels.csv, which have the same rows."""
    item_columns = {
        "dataset": [labelled.dataset for labelled in held_out.items],
        "subject": [labelled.subject for labelled in held_out.items],
        "fold": [name or TEST_FOLD for name in held_out.fold_names],
    }
    has_sequences = any(labelled.clip.kind == "sequence" for labelled in held_out.items)
    predictions = build_frame_table(
        held_out.table, plan.experiment.task, plan.targets, outputs, item_columns, has_sequences
    )
    # With folds = "none", the training datasets only serve tuning.
    rows = get_row_order(held_out.table)
    is_item_evaluated = np.array([name is not None for name in held_out.fold_names])
    is_evaluated = is_item_evaluated[held_out.table.item_index[rows]]
    predictions = predictions.filter(is_evaluated)
    labels = predictions.select(["path", "dataset", "subject", "frame", "face_id"])
    for target, values in zip(
        plan.targets, held_out.rows.labels[rows[is_evaluated]].T, strict=True
    ):
        labels = labels.append_column(f"{target}_label", pa.array(values, from_pandas=True))
    return predictions, labels
