"""Estimating a run's memory and disk use before tracking, and rejecting a run that cannot fit."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rich.filesize import decimal as format_bytes

from fera_dist.cluster.memory import WorkerMemory, get_worker_memory
from fera_dist.config.experiment import ExperimentConfig
from fera_dist.errors import InputError, SetupError
from fera_dist.execution.executor import Executor
from fera_dist.faces import SEGMENT_FRAMES
from fera_dist.features import Feature
from fera_dist.geometry import MESH_POINTS
from fera_dist.learning.solvers import MAX_QCQP_SAMPLES
from fera_dist.model.baseline import MAX_REFERENCE_FRAMES
from fera_dist.stages.features import BLOCK_SAMPLES
from fera_dist.training.sampling import assign_quotas, get_candidate_frames
from fera_dist.workflows.planning import ExperimentPlan

LARGE_RUN_FRAMES = 10_000  # from this many frames, the estimates are shown
_IDLE_WORKER_BYTES = 400_000_000  # a worker with its libraries, compiled code and face models
_SMALL_RUN_WORKER_BYTES = 2 * _IDLE_WORKER_BYTES  # a run that needs no more is never rejected
_COMPRESSION_RATIO = 0.6  # of features and kernel tiles; pixels and landmarks hardly compress


@dataclass(frozen=True)
class SampleCounts:
    """The expected numbers of training samples. Frames without a face can only lower them.

    Attributes:
        total: All samples, including the reference frames of a baseline.
        max_per_target: The labelled samples of the target that has the most.
    """

    total: int
    max_per_target: int


def validate_resources(executor: Executor, plan: ExperimentPlan) -> None:
    """Show the estimates for a large `plan`, and raise an error if it could not finish."""
    experiment = plan.experiment
    sample_counts = estimate_sample_counts(plan)
    sample_count = sample_counts.total
    frames_by_clip = {labelled.clip.key: labelled.clip.frame_count for labelled in plan.items}
    frame_count = sum(frames_by_clip.values())
    store_bytes = estimate_store_bytes(plan, frame_count, sample_count)
    worker_bytes = estimate_worker_bytes(experiment, sample_count)
    if worker_bytes > _SMALL_RUN_WORKER_BYTES or frame_count >= LARGE_RUN_FRAMES:
        executor.progress.show_note(
            f"Expecting {frame_count:,} frames, up to {sample_count:,} training samples, about "
            f"{format_bytes(store_bytes)} of disk in the store and {format_bytes(worker_bytes)} "
            "of memory for each worker."
        )
    if experiment.solver == "qcqp" and sample_counts.max_per_target > MAX_QCQP_SAMPLES:
        raise InputError(
            f"The qcqp solver takes up to {MAX_QCQP_SAMPLES:,} training samples, and this "
            f'experiment has {sample_counts.max_per_target:,}; set solver = "level", or rows = '
            f"{MAX_QCQP_SAMPLES // len(experiment.train)} or fewer."
        )
    _validate_memory(executor, experiment, sample_count)
    if not executor.store.is_remote:
        _validate_disk_space(executor, plan, store_bytes, sample_count)


def estimate_sample_counts(plan: ExperimentPlan) -> SampleCounts:
    """Return the numbers of samples that `plan` trains on if every frame has a face."""
    total = 0
    counts_by_target = np.zeros(len(plan.targets))
    for dataset in plan.experiment.train:
        for sample_count, labelled_counts in _iter_subject_sample_counts(plan, dataset):
            total += sample_count
            counts_by_target += labelled_counts
    return SampleCounts(total, round(counts_by_target.max()))


def estimate_worker_bytes(
    experiment: ExperimentConfig, sample_count: int, thread_count: int = 1
) -> int:
    """Return the peak memory of a worker of `thread_count` threads, for `sample_count` samples."""
    features = experiment.features or ()
    row_sizes = [(feature, feature.estimate_row_bytes(experiment.size)) for feature in features]
    total_row_bytes = sum(size for _, size in row_sizes)
    unfitted_row_bytes = sum(size for feature, size in row_sizes if not feature.is_fitted)
    selected_row_bytes = sum(size for feature, size in row_sizes if feature.select)
    fitted_row_sizes = [size for feature, size in row_sizes if feature.is_fitted]

    # Fitting holds every candidate kernel as float32, and also either one feature's float64 base
    # Gram matrix or a scaled copy of each feature's.
    kernel_count = sum(_count_kernel_candidates(experiment, feature) for feature in features)
    bytes_per_sample_pair = 4 * kernel_count + 4 * len(features) + 4
    fitting_bytes = sample_count**2 * bytes_per_sample_pair + 4 * sample_count * selected_row_bytes
    transform_bytes = 6 * sample_count * max(fitted_row_sizes, default=0)
    # Scoring holds the training features, a packed copy of the support vectors, and one segment.
    segment_bytes = SEGMENT_FRAMES * (2 * total_row_bytes + 8 * sample_count)
    scoring_bytes = 2 * sample_count * unfitted_row_bytes + segment_bytes
    extraction_bytes = 3 * min(sample_count, BLOCK_SAMPLES) * total_row_bytes
    task_bytes = max(fitting_bytes, transform_bytes, scoring_bytes, extraction_bytes)
    # Each thread can be working on a different fold.
    return _IDLE_WORKER_BYTES + thread_count * task_bytes


def estimate_store_bytes(plan: ExperimentPlan, frame_count: int, sample_count: int) -> int:
    """Return the bytes stored for `frame_count` frames of one face and `sample_count` samples."""
    face_size = plan.experiment.size
    landmark_bytes = 12 * MESH_POINTS
    score_bytes = 4 * len(plan.folds) * len(plan.targets)
    bytes_per_frame = face_size**2 + landmark_bytes + score_bytes
    row_bytes = sum(feature.estimate_row_bytes(face_size) for feature in plan.features)
    # The float64 tiles cover one triangle of a kernel, with whole blocks on its diagonal.
    bytes_per_kernel = 4 * sample_count * (sample_count + min(sample_count, BLOCK_SAMPLES))
    kernel_count = sum(not (feature.is_fitted or feature.select) for feature in plan.features)
    training_bytes = sample_count * row_bytes + kernel_count * bytes_per_kernel
    return frame_count * bytes_per_frame + int(_COMPRESSION_RATIO * training_bytes)


def _iter_subject_sample_counts(
    plan: ExperimentPlan, dataset: str
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each subject's samples in `dataset`, and the expected number labelled per target."""
    experiment = plan.experiment
    frame_counts: Counter[str] = Counter()
    candidate_counts: Counter[str] = Counter()
    labelled_counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(plan.targets), int))
    for labelled in plan.items:
        if labelled.dataset != dataset:
            continue
        labels = labelled.build_labels(experiment)
        is_labelled = ~np.isnan(labels)
        labelled_frames = np.flatnonzero(is_labelled.any(axis=1))
        candidate_frames = get_candidate_frames(
            experiment.train[dataset], labelled_frames, labels, labelled.columns.get("apex")
        )
        frame_counts[labelled.subject] += len(labels)
        candidate_counts[labelled.subject] += len(candidate_frames)
        labelled_counts[labelled.subject] += is_labelled[candidate_frames].sum(axis=0)
    reference_count = 0 if experiment.baseline == "none" else MAX_REFERENCE_FRAMES
    for subject, quota in assign_quotas(frame_counts, experiment.rows).items():
        selected_count = min(quota.size, candidate_counts[subject])
        yield (
            min(selected_count + reference_count, frame_counts[subject]),
            labelled_counts[subject] * selected_count / max(candidate_counts[subject], 1),
        )


def _count_kernel_candidates(experiment: ExperimentConfig, feature: Feature) -> int:
    count_by_kernel = {"rbf": len(experiment.widths), "polynomial": len(experiment.degrees)}
    return count_by_kernel.get(feature.kernel, 1)


def _validate_memory(executor: Executor, experiment: ExperimentConfig, sample_count: int) -> None:
    """Raise SetupError if some worker has too little memory for `sample_count` samples."""
    memory = get_worker_memory(executor.client)
    if memory is None:
        return
    required_bytes = estimate_worker_bytes(experiment, sample_count, memory.thread_count)
    if required_bytes <= max(memory.bytes_per_worker, _SMALL_RUN_WORKER_BYTES):
        return
    hints = []
    max_rows = _find_max_rows_setting(experiment, sample_count, memory)
    if max_rows >= 2:
        hints.append(f"set rows = {max_rows} or fewer")
    if memory.thread_count > 1:
        task_bytes = estimate_worker_bytes(experiment, sample_count) - _IDLE_WORKER_BYTES
        max_threads = (memory.bytes_per_worker - _IDLE_WORKER_BYTES) // task_bytes
        if max_threads > 0 and executor.is_local:
            hints.append(f"set `workers={max_threads}` or fewer")
        elif max_threads > 0:
            hints.append(f"set threads_per_worker={max_threads} or fewer")
    elif max_workers := memory.shared_bytes // required_bytes:
        hints.append(f"set `workers={max_workers}` or fewer on that host")
    hints.append("use workers with more memory")
    worker = f"worker of {memory.thread_count} threads" if memory.thread_count > 1 else "worker"
    raise SetupError(
        f"{sample_count:,} training samples need about {format_bytes(required_bytes)} of memory "
        f"in each {worker}, and those on {memory.host} have "
        f"{format_bytes(memory.bytes_per_worker)} each; {', or '.join(hints)}."
    )


def _find_max_rows_setting(
    experiment: ExperimentConfig, sample_count: int, memory: WorkerMemory
) -> int:
    """Return a value of the setting `rows` that fits in `memory`, which `sample_count` exceeds."""
    max_samples = sample_count
    while max_samples:
        required_bytes = estimate_worker_bytes(experiment, max_samples, memory.thread_count)
        if required_bytes <= memory.bytes_per_worker:
            break
        max_samples = int(max_samples * 0.97)
    return min(max_samples // len(experiment.train), experiment.rows * max_samples // sample_count)


def _validate_disk_space(
    executor: Executor, plan: ExperimentPlan, total_bytes: int, sample_count: int
) -> None:
    """Raise SetupError if less than half of the uncached part of `total_bytes` is free."""
    free_bytes = shutil.disk_usage(executor.store.location).free
    if 2 * free_bytes >= total_bytes:
        return
    frame_count_by_key = {}
    for labelled in plan.items:
        clip = labelled.clip
        for segment in clip.segments:
            remaining_frames = clip.frame_count - segment * SEGMENT_FRAMES
            frame_count_by_key[clip.get_volume_key(segment)] = min(SEGMENT_FRAMES, remaining_frames)
    missing_keys = executor.find_missing(list(frame_count_by_key))
    missing_frame_count = sum(frame_count_by_key[key] for key in missing_keys)
    # If any segment has been tracked, an earlier run may have stored the training features too.
    missing_sample_count = sample_count if len(missing_keys) == len(frame_count_by_key) else 0
    required_bytes = estimate_store_bytes(plan, missing_frame_count, missing_sample_count)
    if 2 * free_bytes < required_bytes:
        raise SetupError(
            f"This run will store about {format_bytes(required_bytes)}, and "
            f"{executor.store.location} has {format_bytes(free_bytes)} free. Free disk space there "
            "(see `fera store prune`), or choose another store with `store=`."
        )
