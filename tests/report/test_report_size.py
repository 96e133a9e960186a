"""report.html stays small, however large the experiment or study."""

import copy
import json
import shutil
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fera_dist.output.results_reader import LABELS_FILE, ResultsReader
from fera_dist.report.page import write_report
from fera_dist.report.timelines import MAX_FRAMES, MAX_PANELS, select_median_excerpts
from tests.support.html_pages import read_report

MAX_REPORT_BYTES = 1_000_000
TARGETS = [f"AU{number:02d}" for number in range(1, 13)]


def write_large_tables(directory):
    """Write 146,000 frames of 3,000 subjects, of whom the first has a very long clip.

    Returns the subject of each frame.
    """
    rng = np.random.default_rng(0)
    frame_count = 146_000
    subject_indices = np.r_[
        np.zeros(frame_count - 2999 * 40, int), np.repeat(np.arange(1, 3000), 40)
    ]
    frame_indices = np.arange(frame_count) - np.searchsorted(subject_indices, subject_indices)
    subjects = np.char.add("s", subject_indices.astype(str))
    keys = {"path": subjects, "dataset": "generated", "subject": subjects, "frame": frame_indices}
    labels = pd.DataFrame(keys | {"face_id": 0})
    predictions = labels.assign(fold="1", status="ok", timestamp=frame_indices / 25)
    for target in TARGETS:
        is_positive = rng.random(frame_count) < 0.2
        if target == "AU01":
            is_positive &= subject_indices == 0
        scores = (rng.normal(size=frame_count) + is_positive).round(4)
        labels[f"{target}_label"] = is_positive.astype(int)
        predictions[f"{target}_score"] = scores
        predictions[f"{target}_c"] = (scores > 1).astype(int)
    (directory / "tables").mkdir()
    for name, frame in (("predictions.csv", predictions), (LABELS_FILE, labels)):
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame), directory / name)
    return subjects.tolist()


def copy_to_all_targets(metrics):
    """Return `metrics` with the entries of AU12 for each of `TARGETS`."""
    return metrics | {"targets": dict.fromkeys(TARGETS, metrics["targets"]["AU12"])}


def test_write_report_large_experiment_stays_small(experiment_record, tmp_path):
    subjects = write_large_tables(tmp_path)
    dataset = experiment_record["datasets"]["generated"]
    split = copy_to_all_targets(dataset["overall"])
    split["intervals"] = copy_to_all_targets(split["intervals"])
    dataset |= {"overall": split, "person_independent": split}
    subject_metrics = copy_to_all_targets(dataset["subjects"]["synthetic-001"])
    dataset["subjects"] = dict.fromkeys(subjects, subject_metrics)
    fits = [fit for fit in experiment_record["fits"] if fit["target"] == "AU12"]
    experiment_record["fits"] = [fit | {"target": target} for fit in fits for target in TARGETS]
    experiment_record["targets"] = TARGETS
    (tmp_path / "results.json").write_text(json.dumps(experiment_record))

    reader = ResultsReader(tmp_path)
    write_report(reader)
    assert (tmp_path / "report.html").stat().st_size < MAX_REPORT_BYTES
    assert "12 of 3,000" in read_report(tmp_path).text
    assert len(pd.read_csv(tmp_path / "tables" / "subjects.csv")) == 3000 * 13
    excerpts = select_median_excerpts(reader, TARGETS)
    assert len(excerpts) == MAX_PANELS
    assert len(excerpts[0].rows) == MAX_FRAMES


def test_write_report_large_study_stays_small(matrix_results, tmp_path):
    shutil.copytree(matrix_results.folder / "variants", tmp_path / "variants")
    study = copy.deepcopy(matrix_results.record)
    names = [f"rows={index}" for index in range(200)]
    variant = study["variants"][0]
    variant_rows = [row for row in study["table"] if row["variant"] == variant["name"]]
    comparison = next(row for row in study["comparisons"] if row["target"] is None)
    study |= {
        "matrix": False,
        "variants": [variant | {"name": name} for name in names],
        "table": [row | {"variant": name} for name in names for row in variant_rows],
        "comparisons": [
            comparison | {"first": first, "second": second}
            for first, second in combinations(names, 2)
        ],
    }
    (tmp_path / "results.json").write_text(json.dumps(study))

    write_report(ResultsReader(tmp_path))
    assert (tmp_path / "report.html").stat().st_size < MAX_REPORT_BYTES
    assert read_report(tmp_path).text.count(f" 1 {comparison['value']:+z.3f} ") == 199
