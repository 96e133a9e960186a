"""`run`: an experiment or a study, from its settings to its output directory."""

import atexit
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.config.loading import StudyConfig, read_experiment
from fera_dist.errors import InputError
from fera_dist.execution.executor import Executor
from fera_dist.execution.options import ExecutionOptions
from fera_dist.output.atomic import write_json
from fera_dist.output.columns import write_csv
from fera_dist.output.protected_inputs import iter_input_paths
from fera_dist.output.results_directory import ResultsDirectory
from fera_dist.output.results_json import ExperimentRecord
from fera_dist.output.results_reader import LABELS_FILE, ResultsReader
from fera_dist.paths import expand_home
from fera_dist.report import frames
from fera_dist.report.export import write_frame
from fera_dist.report.faces import FaceReader
from fera_dist.stages.features import load_selected_faces
from fera_dist.store import compute_digest
from fera_dist.workflows.cross_validation import (
    CrossValidationResult,
    cross_validate,
    save_final_model,
)
from fera_dist.workflows.dataset_loader import DatasetLoader
from fera_dist.workflows.planning import ExperimentPlan, plan_experiment
from fera_dist.workflows.resources import validate_resources
from fera_dist.workflows.results import Results
from fera_dist.workflows.results_record import build_experiment_record
from fera_dist.workflows.study import plan_study
from fera_dist.workflows.study_record import (
    VariantResult,
    build_study_record,
    get_variant_directory,
)

type ExperimentSource = str | Path | Mapping[str, Any]


@dataclass(frozen=True)
class ReportOptions:
    """Whether a report shows `faces` of hits and errors, and `notes` to put before all others."""

    faces: bool = False
    notes: tuple[str, ...] = ()


_DEFAULT_REPORT_OPTIONS = ReportOptions()


def run(
    experiment: ExperimentSource,
    out: str | Path | None = None,
    *,
    faces: bool = False,
    **options: Any,
) -> Results:
    """Train, cross-validate and test, as ``fera run`` does.

    Args:
        experiment: The path of a TOML file, or a mapping like one, whose datasets may be paths of
            manifests or data frames.
        out: The output directory. Without it, a temporary directory holds the model and the report
            until Python exits.
        faces: Add images of hits and errors to the report.
        options: `store`, `workers`, `scheduler`, `cluster`, `processes`, `progress` and
            `overwrite`. With no `workers`, `scheduler` or `cluster`, tasks go to the current Dask
            client, or else to threads of this process.

    >>> results = run({"train": {"mine": "manifest.csv"}, "folds": 5})  # doctest: +SKIP
    >>> results.figures.query("measure == '2afc'")  # doctest: +SKIP
    """
    if out is None:
        # Not tied to the lifetime of the results, or `run(...).model` would already be deleted.
        out = mkdtemp(prefix="fera-results-")
        atexit.register(shutil.rmtree, out, ignore_errors=True)
    return run_to_directory(
        experiment,
        expand_home(out),
        ExecutionOptions(**options),
        report_options=ReportOptions(faces),
    )


def run_to_directory(
    source: ExperimentSource,
    output_directory: Path,
    options: ExecutionOptions,
    keep_model: bool = True,
    report_options: ReportOptions = _DEFAULT_REPORT_OPTIONS,
) -> Results:
    """Run the experiment or study `source`, write `output_directory`, and return its results.

    An experiment saves its model unless `keep_model` is False. A study saves none.
    """
    config = read_experiment(source)
    is_study = isinstance(config, StudyConfig)
    if is_study and report_options.faces:
        raise InputError(
            "Faces are shown for one experiment, and this is a study. Leave out `faces=True`, or "
            "run one variant by itself."
        )
    if isinstance(config, StudyConfig):
        experiments = [variant.experiment for variant in config.variants]
    else:
        experiments = [config]
    loader = DatasetLoader(report_options.notes)
    for experiment in experiments:
        loader.read_items(experiment)
    directory = ResultsDirectory(
        path=output_directory,
        settings=[experiment.to_dict() for experiment in experiments],
        is_study=is_study,
        list_input_paths=partial(_iter_run_input_paths, source, experiments, options),
        overwrite=options.overwrite,
    )
    directory.validate()

    def run_workflow(executor: Executor) -> None:
        loader.clear_artifact_cache()
        if isinstance(config, StudyConfig):
            _run_study(executor, loader, config, directory)
        else:
            _run_experiment(executor, loader, config, directory, keep_model, report_options.faces)

    with options.open_executor() as executor:
        executor.retry_on_corruption(partial(run_workflow, executor))
    return Results(output_directory)


def _run_experiment(
    executor: Executor,
    loader: DatasetLoader,
    experiment: ExperimentConfig,
    directory: ResultsDirectory,
    keep_model: bool,
    show_faces: bool,
) -> None:
    from fera_dist.report.page import write_report  # matplotlib is slow to import

    plan = plan_experiment(executor, loader, experiment)
    input_digest = _validate_plans(executor, [plan], directory)
    result = cross_validate(executor, loader, plan, keep_model)
    with directory.replace_files(input_digest) as staging_directory:
        _write_experiment_files(executor, loader, result, staging_directory)
        if keep_model:
            save_final_model(executor.store, result, staging_directory / "model")
        face_reader = _make_face_reader(executor, loader, plan) if show_faces else None
        write_report(ResultsReader(staging_directory), face_reader)


def _run_study(
    executor: Executor, loader: DatasetLoader, study: StudyConfig, directory: ResultsDirectory
) -> None:
    from fera_dist.report.page import write_report  # matplotlib is slow to import

    plans = plan_study(executor, loader, study)
    input_digest = _validate_plans(executor, plans, directory)
    with directory.replace_files(input_digest) as staging_directory:
        variant_results = []
        for index, (variant, plan) in enumerate(zip(study.variants, plans, strict=True)):
            executor.progress.show_note(f"Variant {index + 1} of {len(plans)}")
            result = cross_validate(executor, loader, plan, needs_final_model=False)
            variant_directory = staging_directory / get_variant_directory(index)
            record = _write_experiment_files(executor, loader, result, variant_directory)
            variant_results.append(VariantResult.from_result(variant, result, record["notes"]))
        study_record = build_study_record(study, variant_results, executor)
        write_frame(frames.build_metrics_frame(study_record), staging_directory / "study.csv")
        write_frame(
            frames.build_comparisons_frame(study_record), staging_directory / "comparisons.csv"
        )
        write_json(staging_directory / "results.json", study_record)
        write_report(ResultsReader(staging_directory))


def _validate_plans(
    executor: Executor, plans: Sequence[ExperimentPlan], directory: ResultsDirectory
) -> str:
    """Check that `plans` can finish and may write `directory`. Return a digest of their inputs."""
    for plan in plans:
        validate_resources(executor, plan)
    plan_digests = [plan.hash_inputs() for plan in plans]
    input_digest = compute_digest(version("fera-dist"), directory.settings, plan_digests)
    directory.validate(input_digest)
    return input_digest


def _write_experiment_files(
    executor: Executor, loader: DatasetLoader, result: CrossValidationResult, directory: Path
) -> ExperimentRecord:
    """Write the predictions, labels and results.json of `result`, and return the last's content."""
    (directory / LABELS_FILE).parent.mkdir(parents=True)
    for name, table in (("predictions.csv", result.predictions), (LABELS_FILE, result.labels)):
        with (directory / name).open("wb") as file:
            write_csv(table, file)
    record = build_experiment_record(executor, result, [*loader.notes])
    write_json(directory / "results.json", record)
    return record


def _iter_run_input_paths(
    source: ExperimentSource, experiments: Sequence[ExperimentConfig], options: ExecutionOptions
) -> Iterator[Path]:
    """Yield the run's settings files, its manifests and the paths that they name."""
    yield from (Path(path) for path in (source, options.cluster) if isinstance(path, str | Path))
    manifests = {
        dataset.manifest_key: dataset.manifest
        for experiment in experiments
        for dataset in (*experiment.train.values(), *experiment.test.values(), experiment.aam_set)
        if dataset is not None
    }
    yield from iter_input_paths(manifests.values())


def _make_face_reader(
    executor: Executor, loader: DatasetLoader, plan: ExperimentPlan
) -> FaceReader:
    """Return the function that gives the report the registered primary face of one frame."""
    item_keys = [
        (labelled.dataset, labelled.item.name, labelled.subject) for labelled in plan.items
    ]
    tracked_items = dict(zip(item_keys, loader.track_items(executor, plan.items), strict=True))

    def read_face(dataset: str, path: str, subject: str, frame: int) -> np.ndarray:
        selection = tracked_items[dataset, path, subject].select_frames(np.array([frame]), None)
        batch = load_selected_faces(executor.store, selection, ())
        return batch.faces.pixels[batch.rows[0]]

    return read_face
