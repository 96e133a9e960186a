"""Loading the datasets of an experiment: their manifests, labels and tracks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.datasets import (
    Item,
    Manifest,
    load_frame_labels,
    read_manifest,
    validate_own_feature_widths,
    validate_subject_spellings,
)
from fera_dist.errors import InputError, ItemError, list_error_messages
from fera_dist.execution.executor import Executor
from fera_dist.faces import Registration
from fera_dist.messages import truncate_list
from fera_dist.stages.tracking import track_faces
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.items import TrackedItem
from fera_dist.training.folds import plan_folds
from fera_dist.training.targets import LabelColumns, build_label_matrix
from fera_dist.workflows.preprocess import get_own_feature_names, preprocess_items

AAM_SET = "aam_set"  # the dataset name of the setting `aam_set`
MAX_LISTED_ERRORS = 20

type _ProbeSettings = tuple[Registration, tuple[str, ...]]  # with the own features' names


@dataclass(frozen=True, eq=False)
class LabelledItem:
    """A probed `item` of `dataset`, with its per-frame label `columns`."""

    dataset: str
    item: Item
    clip: Clip
    columns: LabelColumns

    @property
    def subject(self) -> str:
        return str(self.item.subject)

    def build_labels(self, experiment: ExperimentConfig) -> np.ndarray:
        """Return the (frames, targets) labels for `experiment`; NaN where not coded."""
        return build_label_matrix(
            experiment, self.dataset, self.item, self.columns, self.clip.frame_count
        )


class DatasetLoader:
    """Reads each manifest, media file and track once, however many experiments use it.

    Attributes:
        notes: What a reader of the results must know about the data, as an ordered set.
    """

    def __init__(self, notes: Sequence[str] = ()) -> None:
        self.notes = dict.fromkeys(notes)
        self._manifests: dict[Path | int, Manifest] = {}
        self._probed: dict[_ProbeSettings, dict[Item, tuple[Clip, LabelColumns]]] = {}
        self._tracked: dict[tuple[Item, Clip], TrackedItem] = {}

    def read_items(self, experiment: ExperimentConfig) -> dict[str, list[Item]]:
        """Return the items of each dataset of `experiment`, less those in `leave_out`.

        This needs no cluster, so many errors are raised before one starts.
        """
        datasets = {**experiment.train, **experiment.test}
        if experiment.aam_set and experiment.uses_aam_set:
            datasets[AAM_SET] = experiment.aam_set
        for dataset in datasets.values():
            if dataset.manifest_key not in self._manifests:
                manifest = self._manifests[dataset.manifest_key] = read_manifest(dataset.manifest)
                self.notes |= dict.fromkeys(manifest.notes)
        excluded_names = set(map(_normalize_path, experiment.leave_out))
        items_by_dataset = {}
        for name, dataset in datasets.items():
            items_by_dataset[name] = [
                replace(item, face=item.face or dataset.face)
                for item in self._manifests[dataset.manifest_key].items
                if _normalize_path(item.name) not in excluded_names
            ]
            _validate_dataset_items(name, items_by_dataset[name])
        all_items = [item for items in items_by_dataset.values() for item in items]
        validate_subject_spellings(all_items)
        validate_own_feature_widths(all_items, get_own_feature_names(experiment.features or ()))
        # Paths stand in for content hashes, so that impossible folds are rejected now.
        plan_folds(experiment, items_by_dataset, {item: str(item.path) for item in all_items})
        return items_by_dataset

    def validate_leave_out(self, experiment: ExperimentConfig) -> None:
        """Raise InputError if `leave_out` names an item that is in no manifest read so far.

        In a study, the item may belong to the dataset of another variant.
        """
        known_names = {
            _normalize_path(item.name)
            for manifest in self._manifests.values()
            for item in manifest.items
        }
        if unknown_names := set(map(_normalize_path, experiment.leave_out)) - known_names:
            raise InputError(
                f"leave_out lists {min(unknown_names)!r}, which no manifest does; give each path "
                f"as its manifest has it, such as {min(known_names)!r}."
            )

    def label_items(
        self,
        executor: Executor,
        experiment: ExperimentConfig,
        items_by_dataset: Mapping[str, Sequence[Item]],
    ) -> list[LabelledItem]:
        """Probe the items of `experiment` and read their labels. Any error stops the run."""
        registration = Registration(experiment.size)
        features = experiment.features or ()
        probed = self._probed.setdefault((registration, get_own_feature_names(features)), {})

        def read_labels(item: Item, clip: Clip) -> None:
            probed[item] = clip, load_frame_labels(item, clip.read_timestamps(executor.store))

        all_items = dict.fromkeys(item for items in items_by_dataset.values() for item in items)
        new_items = [item for item in all_items if item not in probed]
        _, errors = preprocess_items(executor, new_items, registration, features, read_labels)
        raise_item_errors(errors)
        return [
            LabelledItem(dataset, item, *probed[item])
            for dataset, items in items_by_dataset.items()
            for item in items
        ]

    def track_items(self, executor: Executor, items: Sequence[LabelledItem]) -> list[TrackedItem]:
        """Return the faces of each of `items`. Any error stops the run."""
        keys = [(labelled.item, labelled.clip) for labelled in items]
        new_clips = {item: clip for item, clip in keys if (item, clip) not in self._tracked}
        tracked_items, errors = track_faces(executor, new_clips)
        raise_item_errors(errors)
        self._tracked |= {(item, tracked.clip): tracked for item, tracked in tracked_items.items()}
        return [self._tracked[key] for key in keys]

    def clear_artifact_cache(self) -> None:
        """Forget what was read from the store, after an artifact has been discarded."""
        self._probed.clear()
        self._tracked.clear()


def raise_item_errors(errors: Sequence[ItemError]) -> None:
    """Raise one InputError that lists the distinct `errors`, if there are any.

    Training never skips an item, because metrics would then cover only part of the dataset.
    """
    if not errors:
        return
    messages = truncate_list(list_error_messages(errors), MAX_LISTED_ERRORS)
    hint = 'To go on without an item, list it in the experiment: leave_out = ["its/path.mp4"].'
    raise InputError("\n".join([*messages, hint]))


def _normalize_path(path: str) -> str:
    return path.strip().replace("\\", "/")


def _validate_dataset_items(dataset: str, items: Sequence[Item]) -> None:
    if not items:
        raise InputError(f"leave_out leaves nothing of {dataset}; remove that set.")
    for item in items:
        if not item.subject:
            raise InputError(
                f"{item.location} has no subject. Subject folds need to know who is in each; "
                "fill in the column subject."
            )
