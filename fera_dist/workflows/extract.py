"""`extract`: volumes, landmarks, features and kernels as lazy Dask arrays."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from fera_dist.datasets import Item, load_frame_labels
from fera_dist.datasets.inputs import list_items
from fera_dist.errors import InputError, list_error_messages
from fera_dist.execution.lazy_arrays import (
    CHUNK_ROWS,
    compute_intersection_lazily,
    open_stored_array,
)
from fera_dist.execution.options import ExecutionOptions
from fera_dist.execution.tasks import split_into_batches
from fera_dist.faces import FACE_SIZE
from fera_dist.features import Feature, Histogram, get_feature_names, make_feature
from fera_dist.geometry import MESH_POINTS
from fera_dist.store import ArtifactKey, Store
from fera_dist.tracks.face_batch import OK
from fera_dist.tracks.items import TrackTable
from fera_dist.workflows.ambiguity import FACE_HINT, describe_ambiguous_items, find_ambiguous
from fera_dist.workflows.arguments import normalize_inputs
from fera_dist.workflows.extract_items import StoredExtraction, extract_items


@dataclass(frozen=True, eq=False, repr=False)
class Extraction:
    """Dask arrays with one row for each usable face. A frame without one has no row."""

    table: pd.DataFrame
    """`path`, `subject`, `frame`, `face_id`, `timestamp`, and the tracklet as `run`."""
    volumes: Any
    """(rows, 128, 128) uint8 registered faces."""
    landmarks: Any
    """(rows, 468, 3) float32 in source pixels; NaN where unknown."""
    features: dict[str, Any]
    """(rows, d) for each feature."""
    kernels: dict[str, Any]
    """(rows, rows) float64 for each feature with the intersection kernel, computed on demand."""
    rate: float | None
    """The frames a second at which temporal windows were taken."""
    frames_without_face: int
    failures: list[str]
    """The error of each input that has been left out."""
    _read_labels: Callable[[], pd.DataFrame]

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The manifests' labels, row for row: NaN where not coded, and for all but face 0."""
        return self._read_labels()

    def __repr__(self) -> str:
        arrays = {"volumes": self.volumes, "landmarks": self.landmarks}
        arrays |= {f"features[{name!r}]": array for name, array in self.features.items()}
        arrays |= {f"kernels[{name!r}]": array for name, array in self.kernels.items()}
        lines = [
            f"Usable faces: {len(self.table):,}. Frames without one: {self.frames_without_face:,}.",
            f"  .{'table':<22} {', '.join(self.table.columns)}",
            *(f"  .{name:<22} {array.shape} {array.dtype}" for name, array in arrays.items()),
        ]
        return "\n".join(lines)


def extract(
    inputs: Any, features: Any = None, *, rate: float | None = None, **options: Any
) -> Extraction:
    """Store every face with its landmarks and features, and open them as lazy arrays.

    Args:
        inputs: A video, photo, directory, manifest or data frame, or a list of them.
        features: Named as in an experiment. The default is what suits the inputs.
        rate: The frames a second of temporal windows. The default is the clips' median.
        options: `store`, `workers`, `scheduler`, `cluster`, `processes` and `progress`.

    Whatever the store holds is reused. An input that cannot be used is left out with a warning. If
    none can be used, that is an error.

    >>> faces = extract("clips", "lgbp-top", store="fera-store")  # doctest: +SKIP
    >>> faces.features["lgbp-top"][:100].compute().shape  # doctest: +SKIP
    (100, 50976)
    """
    extraction = extract_to_store(inputs, features, rate, ExecutionOptions(**options))
    for failure in extraction.failures:
        warnings.warn(f"Left out: {failure}", stacklevel=2)
    return extraction


def extract_to_store(
    inputs: Any, features: Any, frame_rate: float | None, options: ExecutionOptions
) -> Extraction:
    """Do the work of `extract`, and leave it to the caller to report the `failures`."""
    if frame_rate is not None and not 0 < frame_rate < np.inf:
        raise InputError(f"rate is {frame_rate}; give a number of frames a second above 0.")
    requested_features = None if features is None else _parse_features(features)
    hint = "For registered faces in memory, call a descriptor such as lgbp_top."
    sources = normalize_inputs(inputs, hint)
    find_sequences = requested_features is None or any(f.is_temporal for f in requested_features)
    items = list_items(sources, find_sequences)
    with options.open_executor() as executor:
        stored = executor.retry_on_corruption(
            partial(extract_items, executor, items, requested_features, frame_rate)
        )
        if not stored.tracked_items:
            raise InputError("\n".join(list_error_messages(stored.errors)))
        for feature in requested_features or ():
            if feature.is_fitted:
                executor.progress.show_note(
                    f"{feature.kind} is fitted to an experiment's training samples, so only what "
                    "it is made from is stored: landmarks and volumes."
                )
        list_labelled_items = partial(list_items, sources, find_sequences, labels=True)
        return _open_extraction(executor.store, stored, list_labelled_items)


def _parse_features(features: Any) -> tuple[Feature, ...]:
    """Return the distinct features that one name, table or `Feature`, or a list of them, gives."""
    is_single = isinstance(features, str | dict | Feature) or not isinstance(features, Iterable)
    try:
        return tuple(dict.fromkeys(map(make_feature, [features] if is_single else features)))
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = ".".join(["features", *map(str, first_error["loc"])])
        message = first_error["msg"].removeprefix("Value error, ")
        raise InputError(f"{field_path}: {message}") from None


def _open_extraction(
    store: Store, stored: StoredExtraction, list_labelled_items: Callable[[], list[Item]]
) -> Extraction:
    segments = stored.segments
    chunks = split_into_batches([len(segment.rows) for segment in segments], CHUNK_ROWS)

    def open_array(sources: Sequence[tuple[ArtifactKey, np.ndarray]], empty: np.ndarray) -> Any:
        return open_stored_array(store, [[sources[i] for i in chunk] for chunk in chunks], empty)

    features = {}
    kernels = {}
    for index, name in enumerate(get_feature_names(stored.features)):
        sources = [(s.feature_keys[index], np.arange(len(s.rows))) for s in segments]
        features[name] = open_array(sources, _make_empty_features(store, stored, index))
        if stored.features[index].kernel == "intersection":
            kernels[name] = compute_intersection_lazily(features[name], None)
    frames_without_face = sum(
        tracked.clip.frame_count - len(np.unique(tracked.table.frame[tracked.table.status == OK]))
        for tracked in stored.tracked_items
    )
    empty_volumes = np.empty((0, FACE_SIZE, FACE_SIZE), np.uint8)
    empty_landmarks = np.empty((0, MESH_POINTS, 3), np.float32)
    return Extraction(
        table=_build_row_table(stored),
        volumes=open_array([(s.volume_key, s.rows) for s in segments], empty_volumes),
        landmarks=open_array([(s.track_key, s.rows) for s in segments], empty_landmarks),
        features=features,
        kernels=kernels,
        rate=stored.frame_rate,
        frames_without_face=frames_without_face,
        failures=list_error_messages(stored.errors),
        _read_labels=partial(_read_row_labels, stored, list_labelled_items),
    )


def _make_empty_features(store: Store, stored: StoredExtraction, feature_index: int) -> np.ndarray:
    """Return an array without rows that has the width and type of one feature."""
    feature = stored.features[feature_index]
    if isinstance(feature, Histogram):
        descriptor = feature.descriptor
        return np.empty((0, np.prod(descriptor.axes)), descriptor.get_dtype(FACE_SIZE, FACE_SIZE))
    arrays = [store.open(segment.feature_keys[feature_index]) for segment in stored.segments]
    widths = sorted({array.shape[1] for array in arrays})
    if len(widths) > 1:
        raise InputError(
            f"The rows of {get_feature_names(stored.features)[feature_index]} have {widths[0]} "
            f"values in some files and {widths[-1]} in others; save them all with one width."
        )
    return np.empty((0, widths[0]), arrays[0].dtype) if arrays else np.empty((0, 0), np.float32)


def _read_row_labels(
    stored: StoredExtraction, list_labelled_items: Callable[[], list[Item]]
) -> pd.DataFrame:
    labelled_items = {(item.location, item.path): item for item in list_labelled_items()}
    tables = []
    ambiguous_names = []
    is_ambiguous = find_ambiguous(stored.tracked_items)
    for index, tracked in enumerate(stored.tracked_items):
        item = labelled_items.get((tracked.item.location, tracked.item.path))
        if item is None:
            raise InputError(f"{tracked.item.location} has changed since; extract it again.")
        columns = load_frame_labels(item, tracked.timestamps)
        labels = pd.DataFrame(columns, range(tracked.clip.frame_count))
        if item.emotion:
            labels["emotion"] = item.emotion
        is_labelled = (tracked.face_id == 0) & ~is_ambiguous[index]
        label_frames = np.where(is_labelled, tracked.table.frame, -1)
        tables.append(labels.reindex(label_frames[tracked.table.status == OK]))
        if is_ambiguous[index] and labels.notna().any(axis=None):
            ambiguous_names.append(item.name)
    if ambiguous_names:
        message = f"{describe_ambiguous_items(ambiguous_names)} Their labels are NaN. {FACE_HINT}"
        warnings.warn(message, stacklevel=4)
    return pd.concat(tables, ignore_index=True)


def _build_row_table(stored: StoredExtraction) -> pd.DataFrame:
    table = TrackTable(stored.tracked_items, stored.frame_rate)
    items = [tracked.item for tracked in stored.tracked_items]
    is_usable = table.faces.status == OK
    item_index = table.item_index[is_usable]
    return pd.DataFrame(
        {
            "path": np.array([item.name for item in items], object)[item_index],
            "subject": np.array([item.subject for item in items], object)[item_index],
            "frame": table.faces.frame[is_usable],
            "face_id": table.face_id[is_usable],
            "timestamp": table.timestamp[is_usable],
            "run": np.unique(table.tracklet_id[is_usable], return_inverse=True)[1],
        }
    )
