"""The saved model: a directory of model.json and .npy arrays. Loading it runs no code."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

import google_crc32c
import numpy as np
from pydantic import (
    Field,
    PrivateAttr,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from fera_dist.config.experiment import BaselineName, FaceSize, Features, TaskName
from fera_dist.errors import FeraError, InputError
from fera_dist.faces import REGISTRATION_TRANSFORMS, REGISTRATION_VERSION, Registration
from fera_dist.features import Settings, find_feature_class
from fera_dist.model.postprocessing import PostprocessingParams
from fera_dist.model.scoring import Scorer, ScorerOptions, TrainingFeatures
from fera_dist.model.svm import KernelSVM, SVMMetadata, deserialize_svms
from fera_dist.model.validation import MAX_MAGNITUDE, validate_svms, validate_training_features
from fera_dist.store import compute_digest

MODEL_FORMAT: Final = 1
MAX_JSON_BYTES = 2**24
MAX_ARRAY_BYTES = 2**36
MAX_TARGETS = 1000
MAX_SMOOTHING = 60  # seconds
_MAX_HEADER_BYTES = 2**12  # of a .npy file


class CorruptModelError(FeraError):
    """A model's files are invalid. Unlike an `InputError`, it is not attributed to one input."""


def _make_corrupt_error(model_directory: Path, cause: str) -> CorruptModelError:
    return CorruptModelError(
        f"The model {model_directory} is corrupt ({cause}); copy it again, or train it again."
    )


class ArrayRecord(Settings):
    """The entry of one array in model.json."""

    shape: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(max_length=8)]
    dtype: Annotated[str, Field(pattern=r"^(\|[bui]1|<[ui][248]|<f[48])$")]
    crc32c: int

    @property
    def byte_count(self) -> int:
        """The size of the array's data."""
        return prod(self.shape) * np.dtype(self.dtype).itemsize


class ModelMetadata(Settings):
    """All of a model but its arrays. The field names are those of model format 1.

    Attributes:
        size: The pixels a side of the registered face.
        rate: The frames a second of temporal windows, or None if it was trained on photos.
        machines: The SVM of each target.
        decisions: The post-processing of each target.
    """

    task: TaskName
    targets: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_TARGETS)]
    features: Features
    baseline: BaselineName
    size: FaceSize
    rate: Annotated[float, Field(ge=0.01, le=10_000)] | None
    machines: tuple[SVMMetadata, ...]
    decisions: tuple[PostprocessingParams, ...]
    _registration_version: int = PrivateAttr(REGISTRATION_VERSION)

    @model_validator(mode="after")
    def _set_registration_version(self, info: ValidationInfo) -> Self:
        if info.context:
            self._registration_version = info.context["algorithm_versions"]["registration"]
        return self

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if not len(self.machines) == len(self.decisions) == len(self.targets):
            raise ValueError("machines and decisions need one entry for each target")
        for svm in self.machines:
            if not len(svm.kernels) == len(svm.gains) == len(self.features):
                raise ValueError("each SVM needs one kernel and one gain for each feature")
        if len(set(self.targets)) < len(self.targets) or not all(self.targets):
            raise ValueError("each target needs a distinct, non-empty name")
        for params in self.decisions:
            if not 0 <= params.smoothing <= MAX_SMOOTHING:
                raise ValueError(f"smoothing is {params.smoothing}, outside [0, {MAX_SMOOTHING}]")
            if max(map(abs, (*params.line, *(params.sigmoid or ())))) > MAX_MAGNITUDE:
                raise ValueError(f"a line or sigmoid has a magnitude above {MAX_MAGNITUDE:g}")
        return self

    @property
    def registration(self) -> Registration:
        """The face registration that the model was trained with."""
        return Registration(self.size, self._registration_version)

    @property
    def algorithm_versions(self) -> dict[str, int]:
        """The versions of the registration and features that the model was trained with."""
        feature_versions = {feature.kind: feature.version for feature in self.features}
        return {"registration": self._registration_version, **feature_versions}


class _ModelFile(Settings):
    """The content of model.json, without its checksum."""

    format: Literal[1]
    algorithms: dict[str, int]
    description: ModelMetadata
    arrays: dict[Annotated[str, Field(pattern=r"^\w[\w.]*$")], ArrayRecord]


def save_model(
    model_directory: Path, metadata: ModelMetadata, arrays: Mapping[str, np.ndarray]
) -> None:
    """Create `model_directory`, and write `metadata` and `arrays` into it.

    `arrays` are those of `serialize_svms`, "labels", and for the feature with index i its training
    samples "rows.i" and the arrays "transform.i.<name>".
    """
    model_directory.mkdir()
    records = {}
    for name, array in arrays.items():
        array = np.asarray(array, order="C")
        np.save(model_directory / f"{name}.npy", array, allow_pickle=False)
        checksum = _compute_crc32c(array)
        records[name] = ArrayRecord(shape=array.shape, dtype=array.dtype.str, crc32c=checksum)
    content = _ModelFile(
        format=MODEL_FORMAT,
        algorithms=metadata.algorithm_versions,
        description=metadata,
        arrays=records,
    ).model_dump(mode="json")
    text = json.dumps(content | {"checksum": compute_digest(content)}, indent=1)
    (model_directory / "model.json").write_text(text, "utf-8")


def _compute_crc32c(array: np.ndarray) -> int:
    return google_crc32c.value(array.reshape(-1).view(np.uint8))


class ModelComponents(NamedTuple):
    """The SVM of each target, and the training samples of each feature."""

    svms: list[KernelSVM]
    training_features: list[TrainingFeatures]


@dataclass(frozen=True, eq=False)
class Model:
    """A saved model. Its arrays are memory-mapped and validated on first use.

    Attributes:
        directory: The absolute path of the model.
        key: The checksum of model.json, which covers the checksums of the arrays.
        metadata: All but the arrays.
        array_records: The shape, dtype and checksum of each array.
    """

    directory: Path
    key: str
    metadata: ModelMetadata
    array_records: Mapping[str, ArrayRecord]

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open the model at `path`: its directory, its model.json, or the results directory."""
        directory = _find_model_directory(path)
        content, checksum = _read_model_json(directory)
        model_file = _parse_model_json(directory, content)
        _validate_array_files(directory, model_file)
        return cls(directory, checksum, model_file.description, model_file.arrays)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Pickle the model without its cached arrays."""
        return Model, (self.directory, self.key, self.metadata, self.array_records)

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arrays by name, each verified against its checksum."""
        return {name: self._map_array(name, record) for name, record in self.array_records.items()}

    def _map_array(self, name: str, record: ArrayRecord) -> np.ndarray:
        file_name = f"{name}.npy"
        try:
            array = np.lib.format.open_memmap(self.directory / file_name, "r").view(np.ndarray)
        except Exception as error:  # NumPy's header parser raises many types
            cause = f"{file_name} cannot be read: {error}"
            raise _make_corrupt_error(self.directory, cause) from None
        if (
            (array.shape, array.dtype.str) != (record.shape, record.dtype)
            or not (array.flags.c_contiguous and array.flags.aligned)
            or _compute_crc32c(array) != record.crc32c
        ):
            raise _make_corrupt_error(self.directory, f"{file_name} does not match its checksum")
        return array

    @cached_property
    def components(self) -> ModelComponents:
        """The SVMs and the training samples, validated against each other."""
        arrays = self.arrays
        training_features = []
        try:
            svms = deserialize_svms(arrays, self.metadata.machines)
            for index, feature in enumerate(self.metadata.features):
                prefix = f"transform.{index}."
                transform = {
                    name.removeprefix(prefix): array
                    for name, array in arrays.items()
                    if name.startswith(prefix)
                }
                features = TrainingFeatures(feature, transform, arrays[f"rows.{index}"])
                validate_training_features(features, self.metadata.size)
                training_features.append(features)
            validate_svms(svms, training_features)
        except KeyError as error:
            raise _make_corrupt_error(self.directory, f"it lacks the array {error}") from None
        except (ValueError, TypeError, IndexError) as error:
            cause = f"its arrays are inconsistent: {error}"
            raise _make_corrupt_error(self.directory, cause) from None
        return ModelComponents(svms, training_features)

    def get_feature_width(self, feature_index: int) -> int:
        """Return the number of columns of the feature `feature_index`, after its transform."""
        return self.array_records[f"rows.{feature_index}"].shape[1]

    def build_scorer(self, options: ScorerOptions) -> Scorer:
        """Return a scorer with one column for each target."""
        svms, training_features = self.components
        return Scorer([(svm, training_features) for svm in svms], options)

    @property
    def intercepts(self) -> np.ndarray:
        """The (targets,) intercepts of the SVMs."""
        return np.array([svm.intercept for svm in self.metadata.machines])


def _is_file(path: Path) -> bool:
    return os.access(path, os.F_OK) and path.is_file()


def _find_model_directory(path: str | Path) -> Path:
    directory = Path(path).absolute()
    if directory.name == "model.json":
        directory = directory.parent
    if os.access(directory / "model" / "model.json", os.F_OK):
        directory = directory / "model"
    if not _is_file(directory / "model.json"):
        raise InputError(f"{path} is not a model; give the directory `model` that fera run wrote.")
    return directory


def _read_model_json(model_directory: Path) -> tuple[dict[str, Any], str]:
    """Return the content of model.json in `model_directory`, and its verified checksum."""
    path = model_directory / "model.json"
    if path.stat().st_size > MAX_JSON_BYTES:
        raise _make_corrupt_error(model_directory, f"model.json is over {MAX_JSON_BYTES:,} bytes")
    try:
        content = json.loads(path.read_bytes())
        model_format = content["format"]
        checksum = content.pop("checksum")
        expected_checksum = compute_digest(content)
    except OSError, ValueError, KeyError, TypeError, RecursionError:
        raise _make_corrupt_error(model_directory, "model.json cannot be read") from None
    if checksum != expected_checksum:
        raise _make_corrupt_error(model_directory, "model.json does not match its checksum")
    if isinstance(model_format, int) and model_format > MODEL_FORMAT:
        raise InputError(
            f"{model_directory} has model format {model_format}; upgrade fera_dist to read it."
        )
    return content, checksum


def _parse_model_json(model_directory: Path, content: dict[str, Any]) -> _ModelFile:
    try:
        versions = TypeAdapter(dict[str, int]).validate_python(content.get("algorithms"))
        _validate_algorithm_versions(model_directory, versions)
        return _ModelFile.model_validate(content, context={"algorithm_versions": versions})
    except ValidationError as error:
        field_error = error.errors()[0]
        field_path = ".".join(map(str, field_error["loc"]))
        cause = f"model.json, {field_path:.100}: {field_error['msg']:.300}"
        raise _make_corrupt_error(model_directory, cause) from None


def _validate_algorithm_versions(model_directory: Path, versions: Mapping[str, int]) -> None:
    """Raise an error unless this release implements each of a model's algorithm `versions`."""
    if "registration" not in versions:
        raise _make_corrupt_error(model_directory, "model.json has no version of the registration")
    for name, version in versions.items():
        if name == "registration":
            is_implemented = version in REGISTRATION_TRANSFORMS
        else:
            is_implemented = find_feature_class(name, version) is not None
        if not is_implemented:
            raise InputError(
                f"{model_directory} was trained with version {version} of {name:.100}, which this "
                "release does not have; upgrade fera_dist to read it."
            )


def _validate_array_files(model_directory: Path, model_file: _ModelFile) -> None:
    """Validate the presence and sizes of the arrays of `model_file`, without reading them."""
    feature_count = len(model_file.description.features)
    for name in ("coef", *(f"rows.{index}" for index in range(feature_count))):
        record = model_file.arrays.get(name)
        if record is None or len(record.shape) != 2 or not record.byte_count:
            raise _make_corrupt_error(model_directory, f"it needs a matrix {name}")
    for name, record in model_file.arrays.items():
        path = model_directory / f"{name}.npy"
        if record.byte_count > MAX_ARRAY_BYTES:
            cause = f"{path.name} is declared to be over {MAX_ARRAY_BYTES:,} bytes"
            raise _make_corrupt_error(model_directory, cause)
        if not _is_file(path):
            raise _make_corrupt_error(model_directory, f"{path.name} is missing")
        file_bytes = path.stat().st_size
        if not 0 < file_bytes - record.byte_count <= _MAX_HEADER_BYTES:
            cause = f"{path.name} has {file_bytes:,} bytes for {record.byte_count:,} of data"
            raise _make_corrupt_error(model_directory, cause)
