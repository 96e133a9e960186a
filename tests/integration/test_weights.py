"""Downloading the face models with pip from a local mirror, and verifying them."""

import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from fera_dist.errors import SetupError
from fera_dist.faces import fetch_weights, install_weights, read_weights, weights


@pytest.fixture(scope="module")
def model_files():
    return read_weights()


@pytest.fixture
def mirror_directory(model_files, tmp_path, monkeypatch):
    """A directory that is pip's only source. The user's cache is the empty `tmp_path`."""
    directory = tmp_path / "mirror"
    directory.mkdir()
    monkeypatch.delenv("FERA_WEIGHTS", raising=False)
    monkeypatch.setattr(weights.platformdirs, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", directory.as_uri())
    return directory


def write_wheel(directory, model_files):
    """Write a MediaPipe wheel that contains `model_files` into `directory`."""
    with zipfile.ZipFile(directory / "mediapipe-0.10.21-py3-none-any.whl", "w") as wheel:
        metadata_directory = "mediapipe-0.10.21.dist-info"
        wheel.writestr(
            f"{metadata_directory}/METADATA",
            "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n",
        )
        wheel.writestr(f"{metadata_directory}/WHEEL", "Wheel-Version: 1.0\n")
        for name, content in model_files.items():
            wheel.writestr(f"mediapipe/modules/{name}", content)


def test_fetch_weights_concurrent_calls_rebuild_corrupt_cache(
    mirror_directory, model_files, tmp_path
):
    write_wheel(mirror_directory, model_files)
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights" / weights.DETECTOR).write_bytes(b"half")
    with ThreadPoolExecutor(2) as pool:
        (directory,) = set(pool.map(lambda _: fetch_weights(), range(2)))
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == model_files


def test_fetch_weights_offline_raises_with_hint(mirror_directory):
    with pytest.raises(SetupError, match=r"Cannot download.*FERA_WEIGHTS"):
        fetch_weights()


def test_fetch_and_install_weights_altered_model_raises(mirror_directory, model_files, tmp_path):
    altered_files = model_files | {weights.PLAIN_MESH: b"other"}
    write_wheel(mirror_directory, altered_files)
    with pytest.raises(SetupError, match=f"wrong {weights.PLAIN_MESH}"):
        fetch_weights()
    assert not list((tmp_path / "weights").iterdir())
    with pytest.raises(SetupError, match=weights.PLAIN_MESH):
        install_weights(altered_files)


def test_fetch_weights_configured_directory_is_never_filled(
    mirror_directory, model_files, tmp_path, monkeypatch
):
    write_wheel(mirror_directory, model_files)
    monkeypatch.setenv("FERA_WEIGHTS", str(tmp_path))
    with pytest.raises(SetupError, match="FERA_WEIGHTS names"):
        fetch_weights()
    for name, content in model_files.items():
        (tmp_path / name).write_bytes(content)
    assert fetch_weights() == tmp_path


def test_install_weights_other_process_finds_faces_quietly(tmp_path):
    script = """
import pathlib, sys
from skimage.data import astronaut
from fera_dist import faces
assert "ai_edge_litert" not in sys.modules
paths = pathlib.Path(sys.argv[1]).glob("*.tflite")
faces.install_weights({path.name: path.read_bytes() for path in paths})
print(len(faces.find_faces(astronaut())))
print("stderr is restored", file=sys.stderr)
"""
    process = subprocess.run(
        [sys.executable, "-c", script, fetch_weights()],
        env=os.environ | {"FERA_WEIGHTS": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.stdout == "1\n"
    assert process.stderr == "stderr is restored\n"


@pytest.mark.parametrize("source", ["environment", "global", "download"])
def test_fetch_weights_install_settings_are_ignored(
    mirror_directory, model_files, tmp_path, monkeypatch, source
):
    write_wheel(mirror_directory, model_files)
    (tmp_path / "pins.txt").write_text("mediapipe==0.10.9\n")
    settings = {
        "constraint": tmp_path / "pins.txt",
        "requirement": tmp_path / "pins.txt",
        "require-hashes": "true",
        "require-virtualenv": "true",
        "no-binary": "mediapipe",
        "only-deps": "true",
        "python": tmp_path / "absent",
    }
    if source == "environment":
        for name, value in settings.items():
            monkeypatch.setenv(f"PIP_{name.upper().replace('-', '_')}", str(value))
    else:
        settings["find-links"] = mirror_directory.as_uri()
        lines = [f"[{source}]", *(f"{name} = {value}" for name, value in settings.items())]
        (tmp_path / "pip.conf").write_text("\n".join(lines))
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.delenv("PIP_FIND_LINKS")
    assert {path.name: path.read_bytes() for path in fetch_weights().iterdir()} == model_files


@pytest.mark.parametrize("error", [RuntimeError("no home directory"), None])
def test_read_weights_without_cache_downloads(
    mirror_directory, model_files, tmp_path, monkeypatch, error
):
    def get_cache_path(*_, **__):
        if error:
            raise error
        return tmp_path / "file"

    write_wheel(mirror_directory, model_files)
    (tmp_path / "file").touch()
    monkeypatch.setattr(weights.platformdirs, "user_cache_path", get_cache_path)
    monkeypatch.setattr(weights, "_installed_files", {})
    with pytest.raises(SetupError, match="Set HOME"):
        fetch_weights()
    assert read_weights() == model_files
