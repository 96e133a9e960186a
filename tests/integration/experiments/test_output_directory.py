"""A run replaces only files that a run wrote, and never an input."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import fera_dist
from fera_dist.errors import InputError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.workflows.demo import run_demo
from fera_dist.workflows.init_config import write_experiment
from tests.support import array_datasets

USER_TEXT = "written by the user\n"
STUDY = {"study": {"C": [0.1, 1]}}


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    """A directory with a dataset in data/, its store, and a finished run in out/."""
    directory = tmp_path_factory.mktemp("template")
    array_datasets.write_dataset(directory / "data", array_datasets.make_clips("abcd", each=1))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_experiment()
    return directory


@pytest.fixture(autouse=True)
def working_directory(template_directory, tmp_path, monkeypatch):
    shutil.copytree(template_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read_manifest():
    manifest = pd.read_csv("data/manifest.csv")
    for column in ("path", "labels", "feature_x"):
        manifest[column] = "data/" + manifest[column]
    return manifest


def run_experiment(out="out", manifest=None, overwrite=False, **settings):
    train = {"mine": read_manifest() if manifest is None else manifest}
    experiment = (
        array_datasets.PINNED_SETTINGS
        | {"folds": 2, "targets": ["AU12"], "train": train}
        | settings
    )
    return fera_dist.run(experiment, out, overwrite=overwrite, workers=1, progress=False)


def write_user_file(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(USER_TEXT)


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"overwrite": True, **STUDY}])
def test_run_with_user_files_in_output_directory_keeps_them(options):
    names = ["tables/mine.csv", "model/notes.txt", "model/mine.npy", "variants/01/a.txt", ".lock"]
    for name in names:
        write_user_file(f"out/{name}")
    run_experiment(**options)
    assert [Path("out", name).read_text() for name in names] == [USER_TEXT] * len(names)
    assert Path("out/model/model.json").exists() == ("study" not in options)


def test_run_after_study_with_overwrite_deletes_study_files():
    run_experiment("study", **STUDY)
    run_experiment("study", overwrite=True)
    names = [{p.relative_to(root) for p in Path(root).rglob("*")} for root in ("out", "study")]
    assert names[0] == names[1]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "name", ["report.html", "tables/figures.csv", "model", "experiment.json", "results.json/a"]
)
def test_run_with_user_file_under_output_name_raises(name, overwrite):
    write_user_file(f"new/{name}")
    with pytest.raises(InputError, match="was not written by fera_dist"):
        run_experiment("new", overwrite=overwrite)
    assert read_files("new") == {Path("new", name): USER_TEXT.encode()}


def test_run_with_edited_output_needs_overwrite():
    write_user_file("out/tables/figures.tex")
    with pytest.raises(InputError, match=r"figures\.tex has been changed.*overwrite=True"):
        run_experiment()
    assert Path("out/tables/figures.tex").read_text() == USER_TEXT
    run_experiment(overwrite=True)
    assert "tabular" in Path("out/tables/figures.tex").read_text()


def test_run_into_working_directory_keeps_labels_in_tables():
    manifest = read_manifest()
    Path("tables").mkdir()
    manifest["labels"] = [shutil.copy(path, "tables") for path in manifest["labels"]]
    label_files = read_files("tables")
    for _ in range(2):
        run_experiment(".", manifest, overwrite=True)
    assert label_files.items() <= read_files("tables").items()


def test_run_with_earlier_output_as_input_raises():
    manifest = read_manifest()
    manifest.loc[0, "labels"] = shutil.copy(manifest["labels"][0], "out/tables/labels.csv")
    files = read_files("out")
    with pytest.raises(InputError, match=r"labels\.csv is one of the inputs"):
        run_experiment("out", manifest, overwrite=True)
    assert read_files("out") == files


def invert_labels(manifest):
    labels = pd.read_csv(manifest["labels"][0])[["frame", "AU12"]]
    labels.assign(AU12=1 - labels["AU12"]).to_csv(manifest["labels"][0], index=False)


def rename_subject(manifest):
    manifest.loc[0, "subject"] = "z"


def replace_features(manifest):
    shutil.copy(manifest["feature_x"][1], manifest["feature_x"][0])


@pytest.mark.parametrize("change_inputs", [invert_labels, rename_subject, replace_features])
def test_run_with_changed_inputs_needs_overwrite(change_inputs):
    files = read_files("out")
    manifest = read_manifest()
    change_inputs(manifest)
    with pytest.raises(InputError, match=r"results of other labels.*overwrite=True"):
        run_experiment("out", manifest)
    assert read_files("out") == files
    run_experiment("out", manifest, overwrite=True)
    assert Path("out/predictions.csv").read_bytes() != files[Path("out/predictions.csv")]


def test_run_with_altered_index_deletes_no_other_file():
    write_user_file("mine.txt")
    index = json.loads(Path("out/.fera-files.json").read_text())
    index["files"]["../mine.txt"] = hashlib.sha256(USER_TEXT.encode()).hexdigest()
    Path("out/.fera-files.json").write_text(json.dumps(index))
    run_experiment(overwrite=True)
    assert Path("mine.txt").exists()


@pytest.mark.parametrize("name", ["au", "study"])
def test_run_into_released_results_replaces_them_only_with_overwrite(name):
    with tarfile.open(Path(__file__).parents[2] / "compatibility/0.2.0.tar.xz") as archive:
        archive.extractall("released", filter="data")
    out = Path("released/results", name)
    write_user_file(out / "tables/mine.csv")
    with pytest.raises(InputError, match="overwrite=True"):
        run_experiment(out)
    assert run_experiment(out, overwrite=True).record["datasets"].keys() == {"mine"}
    assert (out / "tables/mine.csv").read_text() == USER_TEXT
    assert not (out / "variants").exists()
    assert not (out / "model/rows.1.npy").exists()


@pytest.mark.parametrize("manifest_form", ["file", "data frame", "invalid file"])
def test_predict_onto_label_file_of_manifest_raises(manifest_form):
    if manifest_form == "invalid file":
        with Path("data/manifest.csv").open("a") as file:
            file.write("e_0.mp4,e,no such face rule\n")
    manifest = read_manifest() if manifest_form == "data frame" else "data/manifest.csv"
    files = read_files("data")
    with pytest.raises(InputError, match="is one of the inputs"):
        fera_dist.predict("out", manifest, "data/b_0.mp4.csv", overwrite=True, progress=False)
    assert read_files("data") == files


def test_init_onto_label_file_raises():
    with pytest.raises(InputError, match="is one of the inputs"):
        write_experiment(Path("data/manifest.csv"), Path("data/a_0.mp4.csv"), overwrite=True)


def test_explanation_save_onto_input_image_raises():
    run_experiment("static", features=["lbp"])
    Path("frames").mkdir()
    Image.new("L", (32, 32), 90).save("frames/0.png")
    for path in ("frames/0.png", "frames"):
        manifest = pd.DataFrame({"path": [path], "face": "aligned"})
        explanation = fera_dist.explain("static", manifest, workers=1, progress=False)
        with pytest.raises(InputError, match="is one of the inputs"):
            explanation.save("frames/0.png", overwrite=True)


def test_demo_with_user_experiment_file_raises():
    write_user_file("experiment.toml")
    with pytest.raises(InputError, match="holds another experiment"):
        run_demo(Path(), ExecutionOptions(overwrite=True))
    assert Path("experiment.toml").read_text() == USER_TEXT
