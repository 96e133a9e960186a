"""The optional gallery of registered faces with the most confident hits and the worst errors."""

import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from fera_dist.output.results_reader import ResultsReader
from fera_dist.report.names import get_file_name

EXAMPLES_PER_CASE = 3
MAX_TARGETS = 30
_MAX_IMAGE_SIZE = 128  # pixels on each side, whatever the registered size

type FaceReader = Callable[[str, str, str, int], np.ndarray]
"""Returns the registered face of a dataset name, a path, a subject and a frame index."""


class FaceExample(NamedTuple):
    """A face as `jpeg`, with its `subject`, its file and frame, and its `prediction` as text."""

    jpeg: bytes
    subject: str
    source: str
    prediction: str


def build_gallery(
    reader: ResultsReader, read_face: FaceReader
) -> dict[str, dict[str, list[FaceExample]]]:
    """Return examples by target and case. The examples of a case are of different subjects."""
    record = reader.experiment
    primary_rows = np.concatenate([reader.get_primary_rows(name) for name in record["datasets"]])
    subject_codes = reader.predictions["subject"].cat.codes.to_numpy()
    gallery: dict[str, dict[str, list[FaceExample]]] = {}
    for target in record["targets"][:MAX_TARGETS]:
        for title, rows in _rank_cases(reader, primary_rows, target):
            _, first_indices = np.unique(subject_codes[rows], return_index=True)
            example_rows = rows[np.sort(first_indices)[:EXAMPLES_PER_CASE]]
            if examples := [_make_example(reader, row, target, read_face) for row in example_rows]:
                gallery.setdefault(target, {})[title] = examples
    return gallery


def _rank_cases(
    reader: ResultsReader, primary_rows: np.ndarray, target: str
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the title of each case of `target` with its rows, the most extreme first."""
    rows, labels, scores = reader.get_labelled_scores(primary_rows, target)
    predicted = reader.get_predicted_values(rows, target)
    is_positive = labels > 0
    if reader.record["task"] == "intensity":
        errors = predicted - labels
        cases = {
            "Strongest hits": (is_positive & (abs(errors) <= 0.5), -scores),
            "Most overestimated": (errors > 0.5, -errors),
            "Most underestimated": (errors < -0.5, errors),
        }
    else:
        cases = {
            "Most confident hits": (predicted & is_positive, -scores),
            "Worst false alarms": (predicted & ~is_positive, -scores),
            "Worst misses": (~predicted & is_positive, scores),
        }
    for title, (mask, sort_keys) in cases.items():
        yield title, rows[mask][np.argsort(sort_keys[mask], kind="stable")]


def _make_example(
    reader: ResultsReader, row_index: int, target: str, read_face: FaceReader
) -> FaceExample:
    row = reader.predictions.iloc[row_index]
    face = read_face(row["dataset"], row["path"], row["subject"], int(row["frame"]))
    image = Image.fromarray(face)
    image.thumbnail((_MAX_IMAGE_SIZE, _MAX_IMAGE_SIZE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    if reader.record["task"] == "intensity":
        label = reader.labels[f"{target}_label"].iloc[row_index]
        prediction = f"{row[f'{target}_r']:.1f}, coded {label:g}"
    else:
        prediction = f"score {row[f'{target}_score']:.2f}"
    source = f"{get_file_name(row['path'])}, frame {row['frame']}"
    return FaceExample(buffer.getvalue(), row["subject"], source, prediction)
