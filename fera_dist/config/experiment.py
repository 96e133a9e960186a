"""The schema of an experiment file. docs/experiments.md explains each setting."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fera_dist.datasets import normalize_au_name
from fera_dist.datasets.items import FaceRule
from fera_dist.faces import FACE_SIZE
from fera_dist.features import Appearance, Feature, Settings, make_feature
from fera_dist.paths import expand_home

MAX_FEATURES = 32
MAX_CANDIDATES = 32


def _wrap_scalar(value: Any) -> Any:
    """Return `value` in a list, unless it is a list, a tuple or None."""
    return value if value is None or isinstance(value, list | tuple) else [value]


def _normalize_keyword(value: Any) -> Any:
    """Return a string `value` stripped and in lower case, and any other `value` unchanged."""
    return value.strip().lower() if isinstance(value, str) else value


def _validate_feature(value: Any, info: ValidationInfo) -> Feature:
    return make_feature(value, (info.context or {}).get("algorithm_versions"))


def _make_keyword_or_integer_validator(*keywords: str, min_value: int) -> PlainValidator:
    """Return a validator that accepts `keywords`, and integers from `min_value` to a million."""

    def validate_value(value: Any) -> Any:
        value = _normalize_keyword(value)
        if isinstance(value, str) and value.isdecimal():
            value = int(value)
        if value in keywords or (type(value) is int and min_value <= value <= 10**6):
            return value
        quoted_keywords = ", ".join(f'"{keyword}"' for keyword in keywords)
        raise ValueError(
            f"{value!r} is not allowed; use {quoted_keywords} or an integer from {min_value} to "
            "1,000,000"
        )

    return PlainValidator(validate_value)


# The distinct values of a hyperparameter, in ascending order, among which the inner folds choose.
type Candidates[T] = Annotated[
    tuple[T, ...],
    BeforeValidator(_wrap_scalar),
    Field(min_length=1, max_length=MAX_CANDIDATES),
    AfterValidator(lambda values: tuple(sorted(set(values)))),
]
CaseInsensitive = BeforeValidator(_normalize_keyword)
TaskName = Annotated[Literal["au", "intensity", "emotion"], CaseInsensitive]
BaselineName = Annotated[Literal["none", "subject", "neutral"], CaseInsensitive]
Names = Annotated[tuple[str, ...], BeforeValidator(_wrap_scalar)]
Features = Annotated[
    tuple[Annotated[SerializeAsAny[Feature], BeforeValidator(_validate_feature)], ...],
    BeforeValidator(_wrap_scalar),
    Field(min_length=1, max_length=MAX_FEATURES),
]
FaceSize = Annotated[int, Field(ge=32, le=512)]
PositiveCandidates = Candidates[Annotated[float, Field(gt=0, le=1e9)]]
SmoothingCandidates = Candidates[Annotated[float, Field(ge=0, le=60)]]  # seconds
FrameSelection = Annotated[
    Any, _make_keyword_or_integer_validator("spread", "combinations", "apex", min_value=1)
]
OuterFolds = Annotated[
    Any, _make_keyword_or_integer_validator("subject", "manifest", "none", min_value=2)
]
InnerFolds = Annotated[Any, _make_keyword_or_integer_validator("subject", min_value=2)]


class DatasetConfig(Settings):
    """One dataset.

    Attributes:
        manifest: The path of a manifest, or a data frame in a manifest's format. A relative path
            is resolved against "base_directory" in the validation context.
        face: The face to select in the items whose `face` cell is empty.
    """

    manifest: Any
    face: Annotated[FaceRule, CaseInsensitive] | None = None

    @property
    def manifest_key(self) -> Path | int:
        """A hashable value that is equal for datasets with the same manifest."""
        return self.manifest if isinstance(self.manifest, Path) else id(self.manifest)

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_manifest(cls, value: Any) -> Any:
        return value if isinstance(value, Mapping | DatasetConfig) else {"manifest": value}

    @field_validator("manifest")
    @classmethod
    def _resolve_manifest(cls, value: Any, info: ValidationInfo) -> Any:
        if hasattr(value, "columns"):
            return value
        # TOML reads a Windows path such as "data\train.csv" as having a control character.
        if not isinstance(value, str | Path) or min(str(value), default="") < " ":
            raise ValueError(f"{value!r} is not the path of a manifest; write one with /")
        base_directory = (info.context or {}).get("base_directory", Path.cwd())
        return base_directory / expand_home(str(value).strip().replace("\\", "/"))


class TrainDatasetConfig(DatasetConfig):
    """A training dataset.

    Attributes:
        frames: Which frames may be training samples.
        only_train: Whether the dataset is never held out, for tuning or for evaluation.
        targets: The targets that are trained on it; by default all that it codes.
    """

    frames: FrameSelection = "spread"
    only_train: bool = False
    targets: Annotated[Names, Field(min_length=1)] | None = None


class SearchConfig(Settings):
    """The hyperparameter search and the solver of one target's SVM."""

    task: TaskName = "au"
    solver: Annotated[Literal["level", "qcqp", "simplemkl"], CaseInsensitive] = "level"
    tol: float = Field(1e-3, ge=1e-8, lt=1)
    C: PositiveCandidates = (0.1, 0.3, 1.0, 3.0, 10.0)
    widths: PositiveCandidates = (0.25, 1.0, 4.0)
    degrees: Candidates[Annotated[int, Field(ge=1, le=10)]] = (2, 3, 4)
    weight_floor: float = Field(0.5, ge=0, le=1)
    balanced: bool = True
    epsilon: float = Field(0.1, ge=0, le=2)

    @model_validator(mode="before")
    @classmethod
    def _set_default_emotion_widths(cls, value: Any) -> Any:
        """Default to one width, since one label a clip gives too few to choose one reliably."""
        if isinstance(value, Mapping) and _normalize_keyword(value.get("task")) == "emotion":
            return {"widths": (1.0,), **value}
        return value


class ExperimentConfig(SearchConfig):
    """The settings of one experiment."""

    train: Annotated[dict[str, TrainDatasetConfig], Field(min_length=1)]
    test: dict[str, DatasetConfig] = Field(default_factory=dict)
    targets: Annotated[Names, Field(min_length=1)] | None = None
    features: Features | None = None
    folds: OuterFolds = None
    inner_folds: InnerFolds = 3
    baseline: BaselineName = "none"
    rows: int = Field(6000, ge=2, le=1_000_000)
    clip_means: bool = True  # for emotion
    rate: float | None = Field(None, ge=0.01, le=10_000)
    size: FaceSize = FACE_SIZE
    smoothing: SmoothingCandidates = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
    skip_speech: Names = ()
    aam_set: DatasetConfig | None = None
    leave_out: Names = ()

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if shared_names := self.train.keys() & self.test.keys():
            raise ValueError(
                f"{min(shared_names)!r} names a dataset in both [train] and [test]; rename one"
            )
        if all(dataset.only_train for dataset in self.train.values()):
            raise ValueError("every training set has only_train, so none is left to tune on")
        if self.folds == "none" and not self.test:
            raise ValueError('folds = "none" leaves nothing to evaluate on; add a [test] set')
        if self.task == "intensity" and any(feature.select for feature in self.features or ()):
            raise ValueError('select = "f-score" compares two classes, which intensity lacks')
        if self.task == "emotion" and self.skip_speech:
            raise ValueError("skip_speech lists AUs, and an emotion applies to a whole item")
        dataset_targets = [dataset.targets for dataset in self.train.values()]
        for names in (self.targets, self.skip_speech, *dataset_targets):
            self.normalize_targets(names or ())  # raises for an invalid name
        return self

    def normalize_targets(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Return the distinct `names` as manifests spell them: "AU01", or a lower-case emotion."""
        if self.task == "emotion":
            return tuple(dict.fromkeys(" ".join(name.casefold().split()) for name in names))
        return tuple(dict.fromkeys(normalize_au_name(name).removesuffix("_r") for name in names))

    @property
    def search_config(self) -> SearchConfig:
        """The settings that concern the hyperparameter search."""
        return SearchConfig(**{name: getattr(self, name) for name in SearchConfig.model_fields})

    @property
    def uses_clip_means(self) -> bool:
        """Whether each clip's samples are averaged into one training example."""
        return self.clip_means and self.task == "emotion"

    @property
    def uses_aam_set(self) -> bool:
        """Whether `aam_set` is set and a feature needs an appearance model."""
        has_appearance = any(isinstance(feature, Appearance) for feature in self.features or ())
        return bool(self.aam_set) and has_appearance

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as JSON values."""
        return self.model_dump(mode="json", fallback=_format_manifest)


def _format_manifest(manifest: Any) -> str:
    return str(manifest) if isinstance(manifest, Path) else "(data frame)"
