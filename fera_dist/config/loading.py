"""Read an experiment file, and expand its study table into variants if it has one."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fera_dist.config.experiment import DatasetConfig, ExperimentConfig, TrainDatasetConfig
from fera_dist.config.toml_files import (
    FieldError,
    format_validation_error,
    get_field_path,
    read_toml,
)
from fera_dist.errors import InputError, format_unknown_name
from fera_dist.features import KINDS
from fera_dist.features.histogram import Misalignment

MAX_VARIANTS = 200
_FEATURE_SETTINGS = {name for kind in KINDS.values() for name in kind.model_fields} - {"kind"}
_VARIABLE_SETTINGS = (ExperimentConfig.model_fields.keys() | _FEATURE_SETTINGS) - {"task", "test"}
_DATASET_SCHEMAS: dict[str, type[BaseModel]] = {
    "train": TrainDatasetConfig,
    "test": DatasetConfig,
    "aam_set": DatasetConfig,
}


@dataclass(frozen=True)
class Variant:
    """One `experiment` of a study, with its `values` of the varied settings."""

    values: dict[str, Any]
    experiment: ExperimentConfig


@dataclass(frozen=True)
class StudyConfig:
    """The `variants` of a study. With `matrix`, each is also tested on the datasets it omits."""

    variants: tuple[Variant, ...]
    matrix: bool


def read_experiment(source: str | Path | Mapping[str, Any]) -> ExperimentConfig | StudyConfig:
    """Return the validated settings in `source`, a TOML file or an equivalent mapping.

    Paths are relative to the file, or for a mapping to the working directory.
    """
    if isinstance(source, Mapping):
        table = dict(source)
        base_directory = Path.cwd()
        source_name = "The experiment"
    else:
        hint = "`fera init` writes an experiment file from a manifest."
        table = read_toml(Path(source), hint, description="experiment file")
        base_directory = Path(source).absolute().parent
        source_name = str(source)
    try:
        table = _normalize_dataset_sections(_normalize_keys(table))
        study_table = table.pop("study", None)
        if study_table is None:
            return _validate_experiment(table, base_directory)
        return _expand_study(table, study_table, base_directory)
    except InputError as error:
        raise InputError(f"{source_name}: {error}") from None


def _normalize_key(key: Any) -> str:
    """Return `key` in snake case, except for the hyperparameter C."""
    snake_case_key = str(key).strip().lower().replace("-", "_")
    return "C" if snake_case_key == "c" else snake_case_key


def _normalize_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    normalized_table = {_normalize_key(key): value for key, value in table.items()}
    if len(normalized_table) < len(table):
        raise InputError("A setting is given twice, spelled in two ways; keep one.")
    return normalized_table


def _normalize_dataset_sections(table: dict[str, Any]) -> dict[str, Any]:
    """Return `table` with a bare manifest under "train" or "test" named after its section."""
    for section in ("train", "test"):
        datasets = table.get(section)
        if isinstance(datasets, Mapping):
            for name, value in datasets.items():
                _reject_misplaced_setting(section, name, value)
        elif datasets is not None:
            table = table | {section: {section: datasets}}
    return table


def _reject_misplaced_setting(section: str, name: str, value: Any) -> None:
    """Raise an InputError if `name` is a setting that TOML parsed as a dataset of `section`."""
    key = _normalize_key(name)
    has_file_suffix = isinstance(value, str) and Path(value.strip()).suffix[1:].isalpha()
    is_dataset = has_file_suffix or isinstance(value, Mapping | Path) or hasattr(value, "columns")
    is_other_section = key in _DATASET_SCHEMAS and key != section
    if is_other_section or (key in ExperimentConfig.model_fields and not is_dataset):
        raise InputError(f"{name} stands below [{section}]; move it to the top of the file.")
    if key in TrainDatasetConfig.model_fields and not is_dataset:
        raise InputError(
            f"{name} is a setting of one dataset, as in "
            f'mine = {{manifest = "manifest.csv", {key} = ...}}.'
        )


def _validate_experiment(table: Mapping[str, Any], base_directory: Path) -> ExperimentConfig:
    try:
        return ExperimentConfig.model_validate(table, context={"base_directory": base_directory})
    except ValidationError as error:
        raise InputError(format_validation_error(error, _format_field_error)) from None


def _format_field_error(field_error: FieldError) -> str | None:
    """Return the message for `field_error`, or None where the default message suffices."""
    field_path = get_field_path(field_error)
    error_type = field_error["type"]
    if error_type == "extra_forbidden":
        return _format_unknown_setting([key for key in field_error["loc"] if isinstance(key, str)])
    if field_path == "train" and error_type in ("missing", "too_short"):
        return 'There is no training set; add [train] and a line such as mine = "manifest.csv".'
    if error_type == "value_error":
        reason = str(field_error["ctx"]["error"]).rstrip(".")
        return f"{field_path}: {reason}." if field_path else f"{reason}."
    return None


def _format_unknown_setting(keys: Sequence[str]) -> str:
    """Return the message for the unknown setting that the nested `keys` lead to."""
    name = keys[-1]
    if name in _FEATURE_SETTINGS:
        return (
            f"{name} is a setting of one feature, as in "
            f'features = [{{kind = "lgbp", {name} = ...}}].'
        )
    if keys[0] in _DATASET_SCHEMAS:
        known_names = list(_DATASET_SCHEMAS[keys[0]].model_fields)
    elif len(keys) > 1:
        known_names = list(Misalignment.model_fields)
    else:
        known_names = [*ExperimentConfig.model_fields, "study"]
    return format_unknown_name("setting", name, known_names)


def _expand_study(table: dict[str, Any], study_table: Any, base_directory: Path) -> StudyConfig:
    """Return a variant of the experiment `table` for each combination in `study_table`."""
    if not isinstance(study_table, Mapping):
        raise InputError("study must be a [study] table of settings, each with a list of values.")
    grid = _normalize_keys(study_table)
    base = _validate_experiment(table, base_directory)
    is_matrix = grid.pop("matrix", False)
    if not isinstance(is_matrix, bool):
        raise InputError(f"study.matrix is {is_matrix!r}; use true or false.")
    if is_matrix and "train" not in grid:
        grid["train"] = [[name] for name in base.train]
        if len(base.train) > 1:
            grid["train"].append(list(base.train))
    _validate_grid(grid)
    variants = []
    for combination in itertools.product(*grid.values()):
        values = dict(zip(grid, combination, strict=True))
        variants.append(Variant(values, _build_variant(base, values, is_matrix, base_directory)))
    return StudyConfig(tuple(variants), is_matrix)


def _validate_grid(grid: Mapping[str, Any]) -> None:
    """Raise an InputError unless `grid` maps settings to lists of distinct values."""
    for key, values in grid.items():
        if key not in _VARIABLE_SETTINGS:
            known_names = sorted(_VARIABLE_SETTINGS | {"matrix"})
            raise InputError(format_unknown_name("setting to vary", key, known_names))
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"study.{key} must list the values to compare, as in {key} = [a, b].")
    variant_count = prod(map(len, grid.values())) if grid else 0
    if not 1 <= variant_count <= MAX_VARIANTS:
        raise InputError(f"The study has {variant_count:,} variants; give it 1 to {MAX_VARIANTS}.")
    for key, values in grid.items():
        for index, value in enumerate(values):
            if value in values[:index]:
                raise InputError(f"study.{key} lists {value!r} twice; keep one.")


def _build_variant(
    base: ExperimentConfig, values: dict[str, Any], is_matrix: bool, base_directory: Path
) -> ExperimentConfig:
    """Return `base` with `values`. A feature setting changes every feature that has it."""
    table = {name: getattr(base, name) for name in base.model_fields_set}
    table |= {key: value for key, value in values.items() if key not in _FEATURE_SETTINGS}
    if "features" in values:
        table["features"] = _resolve_variant_features(base, values["features"])
    if "train" in values:
        table |= _resolve_variant_datasets(base, values["train"], is_matrix)
    experiment = _validate_experiment(table, base_directory)

    feature_values = {key: value for key, value in values.items() if key in _FEATURE_SETTINGS}
    if not feature_values:
        return experiment
    features = [feature.model_dump() for feature in experiment.features or ()]
    for key, value in feature_values.items():
        matching_features = [feature for feature in features if key in feature]
        if not matching_features:
            raise InputError(f"study.{key} changes nothing; name a feature that has this setting.")
        for feature in matching_features:
            feature[key] = value
    return _validate_experiment(table | {"features": features}, base_directory)


def _resolve_variant_features(base: ExperimentConfig, value: Any) -> list[Any]:
    """Return the features in `value`, with a bare name replaced by those of its kind in `base`."""
    features: list[Any] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        kind = entry.strip().lower().replace("_", "-") if isinstance(entry, str) else None
        base_features = [feature for feature in base.features or () if feature.kind == kind]
        features += base_features or [entry]
    return features


def _resolve_variant_datasets(
    base: ExperimentConfig, value: Any, is_matrix: bool
) -> dict[str, Any]:
    """Return the settings of a variant that trains on the datasets of `base` named in `value`."""
    names = value if isinstance(value, list | tuple) else [value]
    for name in names:
        if not isinstance(name, str) or name not in base.train:
            raise InputError(format_unknown_name("training set", name, base.train))
    train = {name: dataset for name, dataset in base.train.items() if name in names}
    omitted_datasets = {
        name: {"manifest": dataset.manifest, "face": dataset.face}
        for name, dataset in base.train.items()
        if name not in train and not dataset.only_train
    }
    if all(dataset.only_train for dataset in train.values()):
        # No other dataset is left to tune on, so these are used. They are still not evaluated.
        tunable = {name: dict(dataset) | {"only_train": False} for name, dataset in train.items()}
        return {"train": tunable, "test": omitted_datasets | base.test, "folds": "none"}
    return {"train": train, "test": omitted_datasets | base.test if is_matrix else base.test}
