"""The experiment files in examples/."""

from pathlib import Path

from fera_dist.config.loading import StudyConfig, read_experiment

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"
EXAMPLE_NAMES = sorted(path.name for path in EXAMPLES_DIRECTORY.glob("*.toml"))


def read_example_experiments(name):
    """Return the experiment of the example file `name`, or one for each variant of its study."""
    config = read_experiment(EXAMPLES_DIRECTORY / name)
    if isinstance(config, StudyConfig):
        return [variant.experiment for variant in config.variants]
    return [config]
