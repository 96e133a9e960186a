import sys
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT_DIRECTORY = Path(__file__).parents[1]


def build_wheel(output_directory):
    (path,) = WheelBuilder(str(ROOT_DIRECTORY)).build(directory=output_directory)
    return Path(path)


def test_build_wheel_on_python_3_15_names_cause_and_remedy(tmp_path, monkeypatch):
    expected = r"(?s)LiteRT.* no build for Python 3\.15.*python3\.14 -m venv"
    build_wheel(str(tmp_path))  # imports hatchling's dependencies under the real version
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=expected):
        patch.setattr(sys, "version_info", (3, 15, 1, "final", 0))
        build_wheel(str(tmp_path))


def test_build_wheel_on_pinned_python_succeeds(tmp_path):
    assert build_wheel(str(tmp_path)).is_file()
