"""Loading saved models: one of format 1, and corrupt ones."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import google_crc32c
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from fera_dist.errors import FeraError, InputError
from fera_dist.model.serialization import CorruptModelError, Model
from fera_dist.workflows.stream import Stream
from tests.support.model_files import write_model_json
from tests.support.scenes import render_expressions

FORMAT_1 = """{
 "format": 1,
 "algorithms": {"registration": 1, "grey": 1, "own": 1},
 "description": {
  "task": "au", "targets": ["AU12"], "baseline": "none", "size": 32, "rate": null,
  "features": [
   {"kind": "grey", "kernel": "intersection", "select": null, "grid": 1,
    "misalign": {"rotation": 0.0, "shift": 0.0, "zoom": 0.0, "seed": 0}},
   {"kind": "own", "kernel": "rbf", "select": null, "name": "net"}
  ],
  "machines": [{
   "intercept": -0.25,
   "kernels": [{"name": "intersection", "gamma": 1.0, "degree": 1},
               {"name": "rbf", "gamma": 0.5, "degree": 1}],
   "gains": [0.01, 2.0]
  }],
  "decisions": [{"smoothing": 0.0, "threshold": 0.5, "sigmoid": [2.0, -1.0]}]
 }
}"""
DETERMINISTIC = settings(derandomize=True, deadline=None, database=None, max_examples=150)


def write_model(directory, content, arrays):
    """Write a model with valid checksums in the documented format, without the product's code."""
    records = {}
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array)
        crc = google_crc32c.value(array.tobytes())
        records[name] = {"shape": array.shape, "dtype": array.dtype.str, "crc32c": crc}
    write_model_json(directory, content | {"arrays": records})


def test_predict_format_1_model_gives_expected_scores(predict, tmp_path):
    histograms = np.zeros((2, 256), "<u2")
    histograms[0, 200] = 100
    histograms[1, 200] = 30
    histograms[1, 50] = 70
    arrays = {
        "coef": np.array([[1.0, -0.5]]),
        "labels": np.array([[1], [0]], "<f4"),
        "rows.0": histograms,
        "rows.1": np.array([[1, 0], [0, 1]], "<f4"),
    }
    write_model(tmp_path, json.loads(FORMAT_1), arrays)
    Image.new("L", (32, 32), 200).save(tmp_path / "face.png")
    np.save(tmp_path / "net.npy", [1.0, 0.0])
    row = {"path": tmp_path / "face.png", "face": "aligned", "feature_net": tmp_path / "net.npy"}
    (frame,) = predict(tmp_path, pd.DataFrame([row])).frames.itertuples()
    score = 0.01 * (100 - 0.5 * 30) + 2 * (1 - 0.5 * np.exp(-1)) - 0.25
    expected = score, 1, 1 / (1 + np.exp(1 - 2 * score))
    assert (frame.AU12_score, frame.AU12_c, frame.AU12_p) == pytest.approx(expected, rel=1e-6)


@pytest.fixture(scope="module")
def small_model(train_model):
    """A model with every kind of array: samples, a transform and selected columns."""
    selected = {"kind": "lbp", "grid": 2, "kernel": "linear", "select": "f-score"}
    return (
        train_model(features=[{"kind": "lbp-top", "grid": 1}, "shape", selected], rows=100)
        / "model"
    )


@pytest.fixture(scope="module")
def score_face():
    """A function from a model's directory to its scores of one face."""
    (face,) = render_expressions(1)

    def score_face(directory):
        stream = Stream(directory, 25)
        (row,) = stream.push(face) + stream.flush()
        return [value for name, value in row.items() if name.endswith("_score")]

    return score_face


def read_model(directory):
    """Return the content of model.json in `directory`, and the arrays by name."""
    content = json.loads((directory / "model.json").read_text())
    return content, {name: np.load(directory / f"{name}.npy") for name in content["arrays"]}


@DETERMINISTIC
@given(st.data(), st.sampled_from(["flip", "flip header", "truncate", "delete"]))
def test_load_corrupt_bytes_raise_or_leave_scores_unchanged(
    small_model, score_face, data, corruption
):
    with TemporaryDirectory() as directory:
        shutil.copytree(small_model, directory, dirs_exist_ok=True)
        file_names = sorted(path.name for path in small_model.iterdir())
        file = Path(directory, data.draw(st.sampled_from(file_names)))
        content = bytearray(file.read_bytes())
        offset = data.draw(st.integers(0, 127 if corruption == "flip header" else len(content) - 1))
        content[offset] ^= 1 << data.draw(st.integers(0, 7))
        file.write_bytes(content[:offset] if corruption == "truncate" else content)
        if corruption == "delete":
            file.unlink()
        try:
            scores = score_face(directory)
        except FeraError as error:
            assert "is corrupt" in str(error) or "is not a model" in str(error)
        else:  # such as another kind of white space in a header
            assert corruption.startswith("flip")
            assert scores == score_face(small_model)


ARRAY_CHANGES = {
    "shorter": lambda array: array[:-1],
    "longer": lambda array: np.concatenate([array, array]),
    "narrower": lambda array: array[..., :-1],
    "wider": lambda array: np.concatenate([array, array], -1),
    "empty": lambda array: array[:0],
    "flat": lambda array: array.ravel()[:1],
    "scalar": lambda array: np.array(array.flat[0]),
    "deeper": lambda array: array[..., None],
    "swapped": lambda array: (
        array.astype(array.dtype.newbyteorder()) if array.itemsize > 1 else array.astype("f2")
    ),
    "text": lambda array: array.astype("S2"),
    "nan": lambda array: np.full(
        array.shape, np.nan, array.dtype if array.dtype.kind == "f" else float
    ),
    "large": lambda array: np.full(array.shape, 10**6 if array.dtype.kind == "i" else 1e300),
    "missing": None,
}


@pytest.mark.parametrize("change", ARRAY_CHANGES)
def test_load_invalid_array_with_valid_checksum_raises(small_model, score_face, tmp_path, change):
    content, arrays = read_model(small_model)
    optional_prefixes = ("labels", "columns") if change == "missing" else ("labels",)
    for name in (name for name in arrays if not name.startswith(optional_prefixes)):
        changed = {key: array for key, array in arrays.items() if key != name}
        if ARRAY_CHANGES[change]:
            changed[name] = ARRAY_CHANGES[change](arrays[name]).copy()
        write_model(tmp_path, content, changed)
        with pytest.raises(CorruptModelError, match="is corrupt"):
            score_face(tmp_path)
            pytest.fail(f"{name} was accepted")


def iter_field_paths(value, path):
    """Yield the keys that lead to each value nested in `value`, which is at `path`."""
    if not isinstance(value, dict | list):
        return
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield (*path, key)
        yield from iter_field_paths(child, (*path, key))


@DETERMINISTIC
@given(st.data(), st.sampled_from([None, -1, 0, 3, 2**70, 1e308, float("nan"), "../x", [], {}]))
def test_load_any_metadata_value_raises_or_gives_finite_scores(
    small_model, score_face, data, value
):
    content = json.loads((small_model / "model.json").read_text())
    section = data.draw(st.sampled_from(["description", "description", "arrays", "algorithms"]))
    *parent_keys, last_key = data.draw(
        st.sampled_from([*iter_field_paths(content[section], (section,))])
    )
    parent = content
    for key in parent_keys:
        parent = parent[key]
    parent[last_key] = value
    with TemporaryDirectory() as directory:
        shutil.copytree(small_model, directory, dirs_exist_ok=True)
        write_model_json(Path(directory), content)
        try:
            scores = score_face(directory)
        except FeraError as error:
            assert directory in str(error)
        else:
            assert np.isfinite(scores).all()


def test_load_oversized_array_or_later_format_raises(small_model, tmp_path):
    content, arrays = read_model(small_model)
    write_model(tmp_path, content, arrays)
    for shape, message in (([10**9, 10**9], "declared to be over"), ([10**5, 10**4], "bytes for")):
        content["arrays"]["rows.0"]["shape"] = shape
        write_model_json(tmp_path, content)
        with pytest.raises(CorruptModelError, match=message):
            Model.load(tmp_path)
    write_model_json(tmp_path, content | {"format": 2})
    with pytest.raises(InputError, match="upgrade"):
        Model.load(tmp_path)


def test_load_pickled_array_is_never_executed(small_model, score_face, tmp_path):
    class MarkerFileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    content, arrays = read_model(small_model)
    write_model(tmp_path, content, arrays)
    size = (tmp_path / "coef.npy").stat().st_size
    np.save(tmp_path / "coef.npy", np.array([MarkerFileCreator()]), allow_pickle=True)
    (tmp_path / "coef.npy").write_bytes((tmp_path / "coef.npy").read_bytes().ljust(size))
    with pytest.raises(CorruptModelError, match=r"coef\.npy cannot be read"):
        score_face(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_predict_command_corrupt_model_exits_without_output(
    run_fera, small_model, video_path, tmp_path
):
    samples_path = shutil.copytree(small_model, tmp_path / "model") / "rows.0.npy"
    samples_path.write_bytes(samples_path.read_bytes()[:-2] + b"\xff\xff")
    process = run_fera(
        "predict", "model", video_path, "--out", "out.csv", "--workers", 1, cwd=tmp_path
    )
    assert process.returncode == 1
    assert "rows.0.npy does not match its checksum" in process.stderr.splitlines()[-1]
    assert not (tmp_path / "out.csv").exists()
