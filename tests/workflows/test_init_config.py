import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fera_dist
from fera_dist.config.experiment import ExperimentConfig
from fera_dist.config.loading import read_experiment
from fera_dist.errors import InputError
from fera_dist.features import get_default_features
from fera_dist.workflows.init_config import write_experiment


def write_photo_dataset(directory, subjects=4, name="manifest.csv", **columns):
    """Write two registered photos of each subject, and return their manifest."""
    directory.mkdir(exist_ok=True)
    generator = np.random.default_rng(0)
    count = 2 * subjects
    for i in range(count):
        Image.fromarray(generator.integers(256, size=(32, 32), dtype="u1")).save(
            directory / f"{i}.png"
        )
    table = {"path": [f"{i}.png" for i in range(count)], "face": "aligned"}
    table |= {"subject": [f"p{i // 2}" for i in range(count)]}
    table |= {key: np.resize(values, count) for key, values in columns.items()}
    pd.DataFrame(table).to_csv(directory / name, index=False)
    return directory / name


def write_and_parse(manifest, out):
    write_experiment(manifest, out)
    return tomllib.loads(out.read_text("utf-8"))


def test_init_command_writes_runnable_file_without_unlearnable_targets(run_fera, tmp_path):
    once = [1, 0, 0, 0, 0, 0, 0, 0]
    write_photo_dataset(
        tmp_path / "data", AU12=[0, 1], AU01=once, AU02=[1], emotion=["joy", "fear"]
    )
    process = run_fera("init", "data/manifest.csv", cwd=tmp_path)
    assert process.returncode == 0
    assert '"AU01" is left out' in process.stdout
    assert tomllib.loads((tmp_path / "experiment.toml").read_text()) == {
        **{"task": "au", "targets": ["AU12"], "folds": "subject"},
        "train": {"data": "data/manifest.csv"},
    }
    results = fera_dist.run(tmp_path / "experiment.toml", store=tmp_path / "store", progress=False)
    assert results.record["targets"] == ["AU12"]


@pytest.mark.parametrize(
    ("subjects", "columns", "expected"),
    [
        (12, {"AU12": [0, 1]}, {"task": "au", "folds": 5}),
        (4, {"AU12_r": [0, 3], "fold": [1, 1, 2, 2]}, {"task": "intensity", "folds": "manifest"}),
        (4, {"AU12": [0], "emotion": ["a", "b"] * 3 + ["a", "c"]}, {"targets": ["a", "b"]}),
    ],
)
def test_write_experiment_suits_manifest(tmp_path, subjects, columns, expected):
    written = write_and_parse(
        write_photo_dataset(tmp_path, subjects, **columns), tmp_path / "e.toml"
    )
    assert expected.items() <= written.items()


def test_write_experiment_comments_hold_defaults(tmp_path):
    write_experiment(write_photo_dataset(tmp_path, AU12=[0, 1]), out := tmp_path / "e.toml")
    plain = read_experiment(out)
    out.write_text(re.sub(r"(?m)^# (?!another)(\w+ = )", r"\1", out.read_text()))
    spelled = read_experiment(out)
    assert {"rows", "C", "baseline", "features"} <= spelled.model_fields_set
    assert spelled.features == get_default_features(photos=True, landmarks=False)
    assert spelled.model_copy(update={"features": None}).to_dict() == plain.to_dict()


@pytest.mark.parametrize("name", ['a "b" #c', "x = 1\x7f", "~", " é😀 [t]", "rows", "a.b'c"])
def test_write_experiment_keeps_any_name_as_text(tmp_path, name):
    emotions = ['say "x" \\ #1', "喜び"]
    manifest = write_photo_dataset(tmp_path / name, emotion=emotions)
    for out in (tmp_path / "e.toml", tmp_path / "new" / "deep" / "e.toml"):
        write_experiment(manifest, out)
        experiment = read_experiment(out)
        assert isinstance(experiment, ExperimentConfig)
        assert list(experiment.targets) == emotions
        (trained,) = experiment.train.values()
        assert trained.manifest.samefile(manifest)


@pytest.mark.parametrize(
    ("subjects", "columns", "message"),
    [
        (4, {"AU12": [1]}, "Nothing can be learned.*AU12"),
        (4, {"emotion": ["joy"]}, "Nothing can be learned.*joy"),
        (4, {}, "no labels"),
        (2, {"AU12": [0, 1]}, "subjects"),
    ],
)
def test_write_experiment_that_cannot_run_raises(tmp_path, subjects, columns, message):
    with pytest.raises(InputError, match=message):
        write_experiment(write_photo_dataset(tmp_path, subjects, **columns), tmp_path / "e.toml")
    assert not (tmp_path / "e.toml").exists()


def test_write_experiment_with_unrepresentable_path_raises(tmp_path):
    with pytest.raises(InputError, match="rename that file"):
        write_experiment(write_photo_dataset(tmp_path / "a\nb", AU12=[0, 1]), tmp_path / "e.toml")


def test_write_experiment_replaces_only_with_overwrite(tmp_path):
    manifest = write_photo_dataset(tmp_path, AU12=[0, 1])
    out = tmp_path / "e.toml"
    assert write_and_parse(manifest, out) == write_and_parse(manifest, out)
    out.write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        write_experiment(manifest, out)
    assert out.read_text() == "mine"
    with pytest.raises(InputError, match="is one of the inputs"):
        write_experiment(manifest, manifest, overwrite=True)
    write_experiment(manifest, out, overwrite=True)
    assert "[train]" in out.read_text()
