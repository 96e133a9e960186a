import itertools

import pytest

from tests.support import array_datasets


@pytest.fixture
def run_experiment(tmp_path):
    """A function that runs an experiment in this test's own store, with pinned defaults."""
    run_numbers = itertools.count()

    def run_with_settings(**settings):
        settings = array_datasets.PINNED_SETTINGS | settings
        experiment = {key: value for key, value in settings.items() if value is not None}
        output_directory = tmp_path / f"out{next(run_numbers)}"
        return array_datasets.run_experiment(output_directory, experiment, tmp_path / "store")

    return run_with_settings


@pytest.fixture
def write_dataset(tmp_path):
    """A function that writes clips to a new directory, and returns their manifest."""
    dataset_numbers = itertools.count()
    return lambda clips: array_datasets.write_dataset(
        tmp_path / f"set{next(dataset_numbers)}", clips
    )
