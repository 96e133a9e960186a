"""The fitting stage: each fold's feature transforms, then an SVM for each fold and target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from fera_dist.config.experiment import SearchConfig
from fera_dist.execution.executor import Executor
from fera_dist.execution.tasks import Task
from fera_dist.execution.worker_state import get_worker_cached
from fera_dist.features import Feature
from fera_dist.kernels import compute_pairwise, get_base_operation
from fera_dist.model.scoring import TrainingFeatures
from fera_dist.model.svm import KernelSVM, SVMMetadata, deserialize_svms, serialize_svms
from fera_dist.stages.features import BlockKeys, read_sample_features
from fera_dist.stages.kernels import read_base_gram_matrix
from fera_dist.store import ArtifactKey, Metadata, Store, compute_digest
from fera_dist.training.folds import MAX_FOLDS
from fera_dist.training.held_out import OUTER
from fera_dist.training.kernel_candidates import (
    FeatureSelection,
    FoldSamples,
    KernelSource,
    build_kernel_candidates,
)
from fera_dist.training.search import FIT_VERSION, fit_targets, group_jointly_tuned_targets

# Names of store format 1.
_TRANSFORMED_SAMPLES = "(rows)"
_FIT_SUMMARY = "facts"


@dataclass(frozen=True)
class StoredFeature:
    """The artifacts of one feature of the training samples.

    Attributes:
        feature: The feature.
        block_keys: Its values as extracted.
        transform_key: For a fitted feature, one fold's transform and the transformed values.
    """

    feature: Feature
    block_keys: BlockKeys
    transform_key: ArtifactKey | None

    def load_samples(self, store: Store) -> TrainingFeatures:
        """Return the samples as the kernel compares them, with their transform."""
        if self.transform_key is None:
            return TrainingFeatures(self.feature, {}, read_sample_features(store, self.block_keys))
        transform, _ = store.read_archive(self.transform_key)
        samples = transform.pop(_TRANSFORMED_SAMPLES)
        return TrainingFeatures(self.feature, transform, samples)


@dataclass(frozen=True)
class FoldModel:
    """Everything that one fold's SVMs are computed from, which also gives their keys.

    Attributes:
        samples_key: The fold's stored `FoldSamples`.
        features: The artifacts of each feature.
        search_config: The hyperparameter search.
        target_count: The number of targets.
    """

    samples_key: ArtifactKey
    features: tuple[StoredFeature, ...]
    search_config: SearchConfig
    target_count: int

    @cached_property
    def key(self) -> str:
        """A digest of the attributes."""
        features = [
            (stored.feature.model_dump(mode="json"), stored.block_keys, stored.transform_key)
            for stored in self.features
        ]
        search_config = self.search_config.model_dump(mode="json")
        return compute_digest(FIT_VERSION, self.samples_key, features, search_config)

    @cached_property
    def fit_keys(self) -> list[ArtifactKey]:
        """The artifact of each target."""
        return [ArtifactKey.from_inputs("fits", self.key, t) for t in range(self.target_count)]


def store_task_arrays(executor: Executor, arrays: Mapping[str, np.ndarray]) -> ArtifactKey:
    """Store `arrays` that are too large to send with tasks, and return their key."""
    key = ArtifactKey.from_inputs("plans", dict(arrays))
    if executor.find_missing([key]):
        executor.store.write_archive(key, arrays)
    return key


def fit_fold_models(
    executor: Executor,
    fold_samples: Sequence[FoldSamples],
    feature_blocks: Sequence[tuple[Feature, BlockKeys]],
    search_config: SearchConfig,
    external_blocks: Mapping[str, BlockKeys],
) -> list[FoldModel]:
    """Fit every fold and target, and return each fold's model.

    Args:
        executor: Runs the tasks.
        fold_samples: The training samples of each fold.
        feature_blocks: Each feature, with its artifacts for the training samples of all folds.
        search_config: The hyperparameter search.
        external_blocks: By feature kind, other samples on which its transform is fitted once.
    """
    store = executor.store
    fold_models = []
    transform_tasks = []
    for samples in fold_samples:
        stored_features = []
        for feature, block_keys in feature_blocks:
            transform_key = None
            if feature.is_fitted:
                external_keys = external_blocks.get(feature.kind)
                task = _make_transform_task(store, feature, block_keys, samples, external_keys)
                transform_tasks.append(task)
                (transform_key,) = task.outputs
            stored_features.append(StoredFeature(feature, block_keys, transform_key))
        samples_key = store_task_arrays(executor, samples.to_arrays())
        target_count = samples.labels.shape[1]
        fold_models.append(
            FoldModel(samples_key, tuple(stored_features), search_config, target_count)
        )
    executor.run_stage("Fitting features", transform_tasks)
    fit_tasks = [
        Task(_fit_svms, (store, model, targets), tuple(model.fit_keys[t] for t in targets))
        for model in fold_models
        for targets in group_jointly_tuned_targets(search_config.task, model.target_count)
    ]
    executor.run_stage("Training machines", fit_tasks)
    return fold_models


def _make_transform_task(
    store: Store,
    feature: Feature,
    block_keys: BlockKeys,
    samples: FoldSamples,
    external_keys: BlockKeys | None,
) -> Task:
    # A transform that is fitted on external samples is the same in all folds.
    mask = np.ones_like(samples.train_mask) if external_keys else samples.train_mask
    key = ArtifactKey.from_inputs("views", feature.get_cache_key(), block_keys, mask, external_keys)
    return Task(_fit_transform, (store, key, feature, block_keys, mask, external_keys), (key,))


def _fit_transform(
    store: Store,
    key: ArtifactKey,
    feature: Feature,
    block_keys: BlockKeys,
    mask: np.ndarray,
    external_keys: BlockKeys | None,
) -> None:
    """Store the transform of `feature`, and the transformed samples, with zeros outside `mask`."""
    samples = read_sample_features(store, block_keys)[mask]
    transform = feature.fit(
        read_sample_features(store, external_keys) if external_keys else samples
    )
    transformed = feature.apply_transform(transform, samples)
    all_samples = np.zeros((len(mask), transformed.shape[1]), transformed.dtype)
    all_samples[mask] = transformed
    store.write_archive(key, {**transform, _TRANSFORMED_SAMPLES: all_samples})


def _load_kernel_sources(store: Store, model: FoldModel) -> tuple[FoldSamples, list[KernelSource]]:
    """Return the samples of a fold, and the candidate kernels of each feature on them."""
    arrays, _ = store.read_archive(model.samples_key)
    samples = FoldSamples.from_arrays(arrays)
    mask = samples.train_mask
    sources: list[KernelSource] = []
    for stored in model.features:
        feature = stored.feature
        if feature.select:
            sources.append(FeatureSelection(stored.load_samples(store).samples[mask], samples))
            continue
        operation = get_base_operation(feature.kernel)
        if stored.transform_key:
            gram = compute_pairwise(stored.load_samples(store).samples[mask], None, operation)
        else:
            gram = read_base_gram_matrix(store, operation, stored.block_keys, mask)
        sources.append(build_kernel_candidates(feature, gram, samples, model.search_config))
        del gram  # before the next feature's is allocated
    return samples, sources


def _fit_svms(store: Store, model: FoldModel, targets: Sequence[int]) -> None:
    samples, sources = get_worker_cached(model.key, partial(_load_kernel_sources, store, model))
    fits = fit_targets(sources, samples, targets, model.search_config)
    for target, fit in zip(targets, fits, strict=True):
        arrays, svm_metadata = serialize_svms([fit.svm, *fit.inner_svms.values()])
        metadata = {
            _FIT_SUMMARY: fit.summary,
            "splits": [OUTER, *(inner_fold + 1 for inner_fold in fit.inner_svms)],
            "machines": [svm.model_dump(mode="json") for svm in svm_metadata],
        }
        store.write_archive(model.fit_keys[target], arrays, metadata)


def read_fit(store: Store, key: ArtifactKey) -> tuple[dict[int, KernelSVM], Metadata]:
    """Return one target's SVM for each split, and the summary of its fit."""
    arrays, metadata = store.read_archive(key)
    svms = deserialize_svms(arrays, [SVMMetadata.model_validate(m) for m in metadata["machines"]])
    return dict(zip(metadata["splits"], svms, strict=True)), metadata[_FIT_SUMMARY]


def read_intercepts(store: Store, model: FoldModel) -> np.ndarray:
    """Return the (splits, targets) intercepts of `model`; NaN where an inner fold has no SVM."""
    intercepts = np.full((1 + MAX_FOLDS, model.target_count), np.nan)
    for target, key in enumerate(model.fit_keys):
        metadata = store.open(key).metadata
        intercepts[metadata["splits"], target] = [svm["intercept"] for svm in metadata["machines"]]
    return intercepts
