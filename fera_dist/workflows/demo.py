"""The demo: a whole experiment on generated clips."""

from pathlib import Path

from fera_dist.datasets.synthetic import Recipe, generate
from fera_dist.errors import InputError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.workflows.results import Results
from fera_dist.workflows.run import ReportOptions, run_to_directory

SYNTHETIC_NOTE = (
    "These clips are synthetic: one portrait, warped into several people. The figures show that "
    "the pipeline works, and say nothing about real faces, so no model is kept."
)
_EXPERIMENT_TEXT = f"""# {SYNTHETIC_NOTE}
task = "au"
folds = 3

[train]
synthetic = "synthetic/manifest.csv"
"""


def run_demo(output_directory: Path, options: ExecutionOptions) -> Results:
    """Generate labelled clips in `output_directory`, and run an experiment on them."""
    experiment_path = output_directory / "experiment.toml"
    data_directory = output_directory / "synthetic"
    is_earlier_demo = (
        experiment_path.is_file()
        and experiment_path.read_text("utf-8", "replace") == _EXPERIMENT_TEXT
    )
    if not is_earlier_demo and (experiment_path.exists() or data_directory.exists()):
        raise InputError(f"{output_directory} holds another experiment; choose another `out=`.")
    output_directory.mkdir(parents=True, exist_ok=True)
    experiment_path.write_text(_EXPERIMENT_TEXT, "utf-8")
    if not (data_directory / "manifest.csv").exists():
        generate(data_directory, Recipe(subjects=9, clips=2, frames=50))
    report_options = ReportOptions(notes=(SYNTHETIC_NOTE,))
    return run_to_directory(
        experiment_path, output_directory, options, keep_model=False, report_options=report_options
    )
