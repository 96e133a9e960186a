"""``fera predict``."""

from pathlib import Path
from typing import Annotated

import typer

from fera_dist.cli.messages import exit_on_errors
from fera_dist.cli.options import (
    DEFAULT_STORE,
    ClusterOption,
    InputsArgument,
    ModelArgument,
    OverwriteOption,
    SchedulerOption,
    StoreOption,
    WorkersOption,
)
from fera_dist.errors import list_error_messages

commands = typer.Typer()


@commands.command()
def predict(
    model: ModelArgument,
    inputs: InputsArgument,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE.csv",
            help="A row for each frame and face: .csv or .parquet, or a directory for openface.",
        ),
    ],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="csv|parquet|openface",
            help="openface writes one <input stem>.csv for each input. [default: by --out's name]",
        ),
    ] = None,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Each activation's onset, peak and offset."),
    ] = None,
    summary: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="A row for each clip and face.")
    ] = None,
    overlay: Annotated[
        Path | None,
        typer.Option(metavar="FILE.mp4", help="The one input, with landmarks and scores drawn."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Score new media with a saved model."""
    from fera_dist.execution.options import ExecutionOptions
    from fera_dist.model.serialization import Model
    from fera_dist.output.destinations import Destinations
    from fera_dist.workflows.predict import predict_to_files

    destinations = Destinations(out, format and format.lower(), events, summary, overlay)
    options = ExecutionOptions(
        store, workers, scheduler, cluster, processes=True, overwrite=overwrite
    )
    prediction = predict_to_files(Model.load(model), inputs, destinations, options)
    if prediction.clip_counts:
        typer.echo(prediction)
    exit_on_errors(list_error_messages(prediction.errors))
