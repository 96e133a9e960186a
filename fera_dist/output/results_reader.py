"""Reading the output directory of a run, from which the report and `Results` take all data."""

import json
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeIs, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fera_dist.datasets import escape_cell
from fera_dist.errors import InputError
from fera_dist.output.results_json import (
    RESULTS_FORMAT,
    DatasetRecord,
    ExperimentRecord,
    GroupRecord,
    ResultsRecord,
    Split,
    StudyRecord,
)

LABELS_FILE = "tables/labels.csv"
_TEXT_COLUMNS = ("path", "dataset", "subject", "fold", "status", "emotion", "clip_emotion")
_TARGET_COLUMN_SUFFIXES = ("score", "c", "p", "r", "label")
_DISJOINT_SPLITS: tuple[Split, ...] = ("person_independent", "person_specific")


class LabelledScores(NamedTuple):
    """The indices of some prediction `rows`, with one target's labels and scores in them."""

    rows: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


class ResultsReader:
    """The results of the experiment or study in the directory `path`.

    results.json is read at once, and the CSV files on first use.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        json_path = path / "results.json"
        try:
            self._mtime_ns = json_path.stat().st_mtime_ns
            record = json.loads(json_path.read_text("utf-8"))
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read {json_path}: {getattr(error, 'strerror', error)}. "
                "Give the directory that a finished run wrote."
            ) from None
        if not isinstance(record, dict) or record.get("format") != RESULTS_FORMAT:
            raise InputError(
                f"{json_path} is not in results format {RESULTS_FORMAT}; "
                "run the experiment again with this version."
            )
        self.record = cast(ResultsRecord, record)

    @property
    def experiment(self) -> ExperimentRecord:
        """`record`, which must be that of an experiment."""
        if is_study(self.record):
            name = self.record["variants"][0]["name"]
            raise InputError(f"This is a study; select one variant, as in .variants[{name!r}].")
        return self.record

    @property
    def study(self) -> StudyRecord:
        """`record`, which must be that of a study."""
        if not is_study(self.record):
            raise InputError("This is one experiment; add a [study] table to compare variants.")
        return self.record

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The content of predictions.csv."""
        return self._read_csv("predictions.csv")

    @cached_property
    def labels(self) -> pd.DataFrame:
        """The labels, with one row for each row of `predictions`."""
        return self._read_csv(LABELS_FILE)

    @cached_property
    def item_indices(self) -> np.ndarray:
        """The index of the item of each row of `predictions`.

        A manifest may list one file twice, for two faces, so a restart of `frame` is a new item.
        """
        predictions = self.predictions
        keys = np.stack([predictions[name].cat.codes for name in ("dataset", "path", "subject")])
        starts_item = np.diff(keys).any(0) | (np.diff(predictions["frame"]) < 0)
        return np.r_[0, starts_item.cumsum()]

    def validate_unchanged(self) -> None:
        """Raise InputError if a later run has written different results to the directory."""
        json_path = self.path / "results.json"
        if json_path.exists() and json_path.stat().st_mtime_ns == self._mtime_ns:
            return
        # A resumed run of the same experiment differs only in its timings.
        current_record = ResultsReader(self.path).record
        if {**current_record, "stages": None} != {**self.record, "stages": None}:
            raise InputError(
                f"Another run has since written to {self.path}; load it again with Results.load, "
                "and give each experiment its own directory."
            )

    def open_variant(self, index: int) -> ResultsReader:
        """Return a reader for the study's variant at `index`."""
        return ResultsReader(self.path / self.study["variants"][index]["folder"])

    def get_primary_rows(self, dataset_name: str, split: Split = "overall") -> np.ndarray:
        """Return the indices of the rows of `split` that hold the labelled face, or no face."""
        predictions = self.predictions
        mask = (predictions["dataset"] == dataset_name) & (predictions["face_id"].fillna(0) == 0)
        if split != "overall":
            trained_subjects = self.experiment["datasets"][dataset_name]["person_specific_subjects"]
            mask &= predictions["subject"].isin(trained_subjects) == (split == "person_specific")
        return np.flatnonzero(mask.to_numpy(bool))

    def get_labelled_scores(self, rows: np.ndarray, target: str) -> LabelledScores:
        """Return those of `rows` that have both a label and a score for `target`."""
        labels = self.labels[f"{target}_label"].to_numpy()[rows]
        scores = self.predictions[f"{target}_score"].to_numpy()[rows]
        has_both = ~np.isnan(labels) & ~np.isnan(scores)
        return LabelledScores(rows[has_both], labels[has_both], scores[has_both])

    def get_predicted_values(self, rows: np.ndarray, target: str) -> np.ndarray:
        """Return the intensity of `target` in `rows`, or for other tasks whether it is detected."""
        task = self.record["task"]
        if task == "emotion":
            return (self.predictions["emotion"] == target).to_numpy()[rows]
        if task == "au":
            return self.predictions[f"{target}_c"].to_numpy()[rows] == 1
        return self.predictions[f"{target}_r"].to_numpy()[rows]

    def _read_csv(self, name: str) -> pd.DataFrame:
        """Read the experiment's file `name`, with categorical text and formula escapes removed."""
        targets = self.experiment["targets"]
        self.validate_unchanged()
        column_types = dict.fromkeys(_TEXT_COLUMNS, pa.dictionary(pa.int32(), pa.string()))
        column_types |= dict.fromkeys(("timestamp", "face_id", "confidence"), pa.float64())
        for target in targets:
            for suffix in _TARGET_COLUMN_SUFFIXES:
                column_types[escape_cell(f"{target}_{suffix}")] = pa.float32()
        try:
            frame = pyarrow.csv.read_csv(
                self.path / name,
                parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
                convert_options=pyarrow.csv.ConvertOptions(column_types=column_types),
            ).to_pandas()
        except (OSError, pa.ArrowInvalid) as error:
            raise InputError(
                f"Cannot read {self.path / name} ({error}); run the experiment again to restore it."
            ) from None
        for column in frame.columns.intersection(_TEXT_COLUMNS):
            texts = frame[column].cat.rename_categories(_unescape_cell)
            if column.endswith("emotion"):
                texts = texts.cat.set_categories(targets)
            frame[column] = texts
        return frame.rename(columns=_unescape_cell).astype({"face_id": "Int64"})


def _unescape_cell(cell: str) -> str:
    """Return the text that `escape_cell` turned into `cell`."""
    is_escaped = cell.startswith("'") and escape_cell(cell[1:]) == cell
    return cell[1:] if is_escaped else cell


def is_study(record: ResultsRecord) -> TypeIs[StudyRecord]:
    """Return whether `record` is that of a study."""
    return "variants" in record


def has_labels(dataset: DatasetRecord) -> bool:
    """Return whether any frame of `dataset` is coded for any target."""
    return any(counts["coded"] for counts in dataset["counts"].values())


def get_splits(dataset: DatasetRecord) -> list[Split]:
    """Return the splits of `dataset`, including "overall" only if it combines two others."""
    splits = [split for split in _DISJOINT_SPLITS if split in dataset]
    if len(splits) > 1:
        splits.append("overall")
    return splits


def get_dataset_splits(record: ExperimentRecord) -> list[tuple[str, Split]]:
    """Return the name of each labelled dataset with each of its splits, except "overall"."""
    return [
        (name, split)
        for name, dataset in record["datasets"].items()
        for split in get_splits(dataset)
        if split != "overall" and has_labels(dataset)
    ]


def get_split_subjects(dataset: DatasetRecord, split: Split) -> dict[str, GroupRecord]:
    """Return the metrics of each subject of `dataset` who is in `split`."""
    trained_subjects = set(dataset["person_specific_subjects"])
    return {
        name: metrics
        for name, metrics in dataset["subjects"].items()
        if split == "overall" or (name in trained_subjects) == (split == "person_specific")
    }
