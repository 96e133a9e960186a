"""The stages of one experiment, from its plan to its out-of-fold predictions and metrics."""

from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import pyarrow as pa

from fera_dist.evaluation.dataset_evaluation import DatasetEvaluation, evaluate_dataset
from fera_dist.execution.executor import Executor
from fera_dist.features import Appearance
from fera_dist.model.postprocessing import FrameOutputs, PostprocessingParams
from fera_dist.model.serialization import ModelMetadata, save_model
from fera_dist.model.svm import serialize_svms
from fera_dist.stages.features import BlockKeys, extract_sample_features
from fera_dist.stages.fitting import FoldModel, fit_fold_models, read_fit
from fera_dist.stages.kernels import compute_kernel_tiles
from fera_dist.stages.scoring import score_frames
from fera_dist.stages.tuning import tune_postprocessing
from fera_dist.store import Store
from fera_dist.training.folds import Fold
from fera_dist.training.held_out import OUTER
from fera_dist.workflows.dataset_loader import DatasetLoader, LabelledItem
from fera_dist.workflows.labelled_faces import LabelledFaces, label_faces
from fera_dist.workflows.out_of_fold import (
    HeldOutData,
    build_prediction_tables,
    predict_out_of_fold,
    select_held_out_data,
    split_by_dataset,
)
from fera_dist.workflows.planning import ExperimentPlan
from fera_dist.workflows.samples import (
    TrainingSamples,
    select_aam_samples,
    select_training_samples,
)


@dataclass(frozen=True, eq=False)
class CrossValidationResult:
    """What `cross_validate` computed for `plan`.

    Attributes:
        plan: The experiment.
        folds: The folds that were fitted.
        fold_models: The model of each fold.
        postprocessing: The parameters of each fold and target.
        samples: The training samples.
        ambiguous_items: The items that were neither trained on nor evaluated.
        evaluations: The metrics of each dataset.
        predictions: The table of predictions.csv.
        labels: The table of tables/labels.csv.
    """

    plan: ExperimentPlan
    folds: list[Fold]
    fold_models: list[FoldModel]
    postprocessing: list[list[PostprocessingParams]]
    samples: TrainingSamples
    ambiguous_items: list[LabelledItem]
    evaluations: dict[str, DatasetEvaluation]
    predictions: pa.Table
    labels: pa.Table


def cross_validate(
    executor: Executor, loader: DatasetLoader, plan: ExperimentPlan, needs_final_model: bool
) -> CrossValidationResult:
    """Run the stages of `plan`.

    The model on all training subjects is fitted only if `needs_final_model`, or for a test set.
    """
    experiment = plan.experiment
    folds = plan.folds if needs_final_model or experiment.test else plan.folds[:-1]

    faces = label_faces(plan, loader.track_items(executor, plan.items))
    samples = select_training_samples(plan, faces, folds)
    feature_blocks = extract_sample_features(executor, plan.features, samples.blocks)
    compute_kernel_tiles(executor, plan.features, feature_blocks)
    fold_models = fit_fold_models(
        executor,
        [samples.select_fold(fold) for fold in folds],
        [*zip(plan.features, feature_blocks, strict=True)],
        experiment.search_config,
        _extract_aam_set_features(executor, plan, faces),
    )

    held_out = select_held_out_data(plan, faces, folds)
    clips = [labelled.clip for labelled in held_out.items]
    score_keys = score_frames(executor, fold_models, clips, held_out.rows.splits, experiment.rate)
    postprocessing = tune_postprocessing(
        executor, fold_models, held_out.rows, score_keys, experiment.smoothing
    )
    outputs = predict_out_of_fold(executor.store, fold_models, held_out, score_keys, postprocessing)

    predictions, labels = build_prediction_tables(plan, held_out, outputs)
    return CrossValidationResult(
        plan=plan,
        folds=folds,
        fold_models=fold_models,
        postprocessing=postprocessing,
        samples=samples,
        ambiguous_items=[*compress(plan.items, faces.is_ambiguous)],
        evaluations=_evaluate_datasets(plan, held_out, outputs),
        predictions=predictions,
        labels=labels,
    )


def _extract_aam_set_features(
    executor: Executor, plan: ExperimentPlan, faces: LabelledFaces
) -> dict[str, BlockKeys]:
    """Store the samples of any `aam_set`, and return their keys for each appearance feature."""
    blocks = select_aam_samples(plan, faces)
    if not blocks:
        return {}
    features = [feature for feature in plan.features if isinstance(feature, Appearance)]
    feature_blocks = extract_sample_features(executor, features, blocks)
    return {feature.kind: keys for feature, keys in zip(features, feature_blocks, strict=True)}


def _evaluate_datasets(
    plan: ExperimentPlan, held_out: HeldOutData, outputs: FrameOutputs
) -> dict[str, DatasetEvaluation]:
    experiment = plan.experiment
    training_subjects = {
        labelled.subject for labelled in plan.items if labelled.dataset in experiment.train
    }
    evaluations = {}
    for name, dataset in split_by_dataset(plan, held_out, outputs).items():
        fold_names = [str(held_out.fold_names[i]) for i in held_out.evaluated_items[name]]
        is_test = name in experiment.test
        evaluations[name] = evaluate_dataset(dataset, fold_names, is_test, training_subjects)
    return evaluations


def save_final_model(store: Store, result: CrossValidationResult, model_directory: Path) -> None:
    """Write the model that `result` fitted on all training subjects to `model_directory`."""
    plan = result.plan
    experiment = plan.experiment
    final_model = result.fold_models[-1]
    svms = [read_fit(store, key)[0][OUTER] for key in final_model.fit_keys]
    arrays, svm_metadata = serialize_svms(svms)
    arrays["labels"] = result.samples.labels
    if experiment.baseline != "none":  # attribution centres the training samples as the fit did
        fold_samples = result.samples.select_fold(result.folds[-1])
        arrays["person"] = fold_samples.subject_index
        arrays["reference"] = fold_samples.is_reference
    for index, stored_feature in enumerate(final_model.features):
        training_features = stored_feature.load_samples(store)
        arrays[f"rows.{index}"] = training_features.samples
        for name, array in training_features.transform.items():
            arrays[f"transform.{index}.{name}"] = array
    metadata = ModelMetadata(
        task=experiment.task,
        targets=plan.targets,
        features=plan.features,
        baseline=experiment.baseline,
        size=experiment.size,
        rate=experiment.rate,
        machines=tuple(svm_metadata),
        decisions=tuple(result.postprocessing[-1]),
    )
    save_model(model_directory, metadata, arrays)
