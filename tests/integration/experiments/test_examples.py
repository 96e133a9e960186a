"""The files in examples/ are complete and documented. tests/integration/ runs them."""

import tomllib

import pytest

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.features import KINDS
from tests.support.examples import EXAMPLE_NAMES, EXAMPLES_DIRECTORY, read_example_experiments


def list_optional_settings(experiment):
    """Return the settings that have no effect on `experiment`, or are off unless given."""
    kernels = {feature.kernel for feature in experiment.features}
    settings = {"test", "leave_out", "skip_speech", "aam_set", "epsilon"}
    if "rbf" not in kernels:
        settings.add("widths")
    if "polynomial" not in kernels:
        settings.add("degrees")
    if experiment.task != "emotion":
        settings.add("clip_means")
    if not any(feature.is_temporal for feature in experiment.features):
        settings.add("rate")
    return settings


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_read_experiment_with_example_uses_no_default(name):
    """A new setting fails here until each example gives it the paper's value."""
    for experiment in read_example_experiments(name):
        required_settings = ExperimentConfig.model_fields.keys() - list_optional_settings(
            experiment
        )
        assert required_settings <= experiment.model_fields_set
        assert all("frames" in dataset.model_fields_set for dataset in experiment.train.values())
    for feature in tomllib.loads((EXAMPLES_DIRECTORY / name).read_text())["features"]:
        assert KINDS[feature["kind"]].model_fields.keys() - {"misalign", "select"} <= feature.keys()


def test_docs_on_examples_name_every_file():
    assert len(EXAMPLE_NAMES) == 13
    for path in (EXAMPLES_DIRECTORY / "README.md", EXAMPLES_DIRECTORY.parent / "docs/papers.md"):
        text = path.read_text()
        assert [name for name in EXAMPLE_NAMES if name not in text] == []
