"""results.json, as this version and each release write it, conforms to its schema."""

import json
import tarfile
from pathlib import Path

import pytest
from pydantic import TypeAdapter, ValidationError

from fera_dist.output.results_json import (
    DatasetRecord,
    ExperimentRecord,
    FitRecord,
    ResultsRecord,
    StudyRecord,
)
from tests.support import array_datasets

ARCHIVES = sorted((Path(__file__).parents[2] / "compatibility").glob("*.tar.xz"))
RESULTS_ADAPTER = TypeAdapter(ResultsRecord)


def validate_record(record):
    """Raise ValidationError if `record` has a missing key, an extra key or a wrong type."""
    RESULTS_ADAPTER.validate_json(json.dumps(record), strict=True, extra="forbid")


def read_archived_records(archive_path):
    with tarfile.open(archive_path) as archive:
        members = (member for member in archive if member.name.endswith("/results.json"))
        return [json.load(archive.extractfile(member)) for member in members]


@pytest.mark.parametrize("task", ["au", "intensity", "emotion"])
def test_run_of_study_writes_records_with_declared_keys_in_order(
    run_experiment, write_dataset, monkeypatch, task
):
    monkeypatch.setattr("fera_dist.report.page.write_report", lambda *_: None)  # slow, and not read
    test_clips = array_datasets.make_clips("dx")
    for clip in test_clips:
        clip.name = f"later_{clip.name}"
    study = run_experiment(
        task=task,
        folds=2,
        study={"kernel": ["rbf", "polynomial"]},
        train={"own": write_dataset(array_datasets.make_clips("abcd"))},
        test={"other": write_dataset(test_clips)},
    )
    validate_record(study.results)
    assert list(study.results) == list(StudyRecord.__annotations__)
    dataset_keys = list(DatasetRecord.__annotations__)
    if task != "emotion":
        dataset_keys.remove("confusion")
    for index in range(2):
        record = study.get_variant(index).results
        validate_record(record)
        assert list(record) == list(ExperimentRecord.__annotations__)
        assert list(record["datasets"]["other"]) == dataset_keys
        assert list(record["fits"][0]) == list(FitRecord.__annotations__)


@pytest.mark.parametrize("archive_path", ARCHIVES, ids=lambda path: path.name)
def test_schema_with_released_results_accepts_them_and_rejects_extra_key(archive_path):
    records = read_archived_records(archive_path)
    assert {"variants" in record for record in records} == {False, True}
    for record in records:
        validate_record(record)
        record["fits" if "fits" in record else "table"][0]["undeclared"] = 1
        with pytest.raises(ValidationError, match="undeclared"):
            validate_record(record)
