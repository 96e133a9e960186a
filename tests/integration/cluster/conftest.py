from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.command_runner import FERA_COMMAND, CommandRunner


@dataclass
class LocalReference:
    """The arguments of `fera run` and `fera predict`, whose local outputs are in `directory`."""

    directory: Path
    video_paths: list[Path]

    @property
    def model_directory(self):
        return self.directory / "out" / "model"

    @property
    def run_arguments(self):
        return ["run", self.directory / "experiment.toml", "--out", "out"]

    @property
    def predict_arguments(self):
        return ["predict", self.model_directory, *self.video_paths, "--out", "predicted.csv"]

    def assert_same_run(self, working_directory):
        self._assert_same_file(working_directory, "out/predictions.csv")

    def assert_same_prediction(self, working_directory):
        self._assert_same_file(working_directory, "predicted.csv")

    def _assert_same_file(self, working_directory, relative_path):
        expected_lines = (self.directory / relative_path).read_text().splitlines()
        assert len(expected_lines) > 100
        assert (working_directory / relative_path).read_text().splitlines() == expected_lines


@pytest.fixture
def runner(tmp_path):
    with CommandRunner(tmp_path) as runner:
        yield runner


@pytest.fixture(scope="session")
def local_reference(tmp_path_factory, generated_manifest, shared_store):
    """An experiment and a prediction that have run on local workers."""
    directory = tmp_path_factory.mktemp("local")
    experiment = f"folds = 3\n[train]\ngenerated = '{generated_manifest}'\n"
    (directory / "experiment.toml").write_text(experiment)
    reference = LocalReference(directory, sorted(generated_manifest.parent.rglob("*.mp4"))[:3])
    for arguments in (reference.run_arguments, reference.predict_arguments):
        CommandRunner(directory).run_command(*FERA_COMMAND, *arguments, "--store", shared_store)
    return reference


@pytest.fixture(scope="session")
def certificate_directory(tmp_path_factory):
    """The output directory of `fera cluster certs`."""
    directory = tmp_path_factory.mktemp("certs")
    CommandRunner(directory).run_command(*FERA_COMMAND, "cluster", "certs")
    return directory / "fera-certs"
