"""``fera run`` and ``fera demo``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fera_dist.cli.options import (
    DEFAULT_STORE,
    ClusterOption,
    OverwriteOption,
    SchedulerOption,
    StoreOption,
    WorkersOption,
)

if TYPE_CHECKING:
    from fera_dist.workflows.results import Results

commands = typer.Typer()
OutOption = Annotated[Path, typer.Option(metavar="DIR", help="The directory for the results.")]


@commands.command()
def demo(
    out: OutOption = Path("fera-demo"),
    store: StoreOption = DEFAULT_STORE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Run a whole experiment on generated clips."""
    from fera_dist.execution.options import ExecutionOptions
    from fera_dist.workflows.demo import run_demo

    typer.echo("Running an experiment on synthetic clips.")
    options = ExecutionOptions(
        store, workers, scheduler, cluster, processes=True, overwrite=overwrite
    )
    _print_results(run_demo(out, options), out)


@commands.command()
def run(
    experiment: Annotated[Path, typer.Argument(metavar="EXPERIMENT.toml")],
    out: OutOption,
    store: StoreOption = DEFAULT_STORE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
    faces: Annotated[
        bool, typer.Option("--faces", help="Show hits and errors as face images in the report.")
    ] = False,
) -> None:
    """Train, cross-validate and test as an experiment file says."""
    from fera_dist.execution.options import ExecutionOptions
    from fera_dist.workflows.run import ReportOptions, run_to_directory

    options = ExecutionOptions(
        store, workers, scheduler, cluster, processes=True, overwrite=overwrite
    )
    results = run_to_directory(experiment, out, options, report_options=ReportOptions(faces))
    _print_results(results, out)


def _print_results(results: Results, output_directory: Path) -> None:
    report_path = output_directory / "report.html"
    typer.echo(f"\n{results!r}\n\nThe results are in {output_directory}; open {report_path}")
