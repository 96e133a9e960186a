"""``fera init``, ``extract`` and ``explain``."""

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

commands = typer.Typer()


@commands.command()
def init(
    manifest: Annotated[Path, typer.Argument(metavar="MANIFEST")],
    out: Annotated[Path, typer.Option(metavar="FILE.toml", help="The file to write.")] = Path(
        "experiment.toml"
    ),
    overwrite: OverwriteOption = False,
) -> None:
    """Write a commented experiment file that suits a manifest."""
    from shlex import join

    from fera_dist.workflows.init_config import write_experiment

    typer.echo(write_experiment(manifest, out, overwrite))
    typer.echo(f"Wrote {out}. Read it, then: {join(['fera', 'run', str(out), '--out', 'results'])}")


@commands.command()
def extract(
    inputs: InputsArgument,
    features: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeat for several. [default: what suits the input]"),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Store the registered faces, landmarks and features of every frame."""
    from fera_dist.execution.options import ExecutionOptions
    from fera_dist.workflows.extract import extract_to_store

    options = ExecutionOptions(store, workers, scheduler, cluster, processes=True)
    faces = extract_to_store(inputs, features or None, None, options)
    feature_argument = f"{features!r}, " if features else ""
    typer.echo(
        f"\n{faces!r}\n\nTo open them as lazy Dask arrays, with nothing computed again:\n"
        "  import fera_dist\n"
        f"  faces = fera_dist.extract({inputs!r}, {feature_argument}store={store!r})"
    )
    exit_on_errors(faces.failures)


@commands.command()
def explain(
    model: ModelArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="The image; also .svg.")],
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[INPUT]", help="A video, photo or manifest. [default: the detector]"
        ),
    ] = None,
    frame: Annotated[int | None, typer.Option(metavar="N", help="The frame, from 0.")] = None,
    face_id: Annotated[int, typer.Option(metavar="N", help="The face, as in predictions.")] = 0,
    path: Annotated[str | None, typer.Option(metavar="ITEM", help="An item of a manifest.")] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Repeat for several. [default: all]")
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    workers: WorkersOption = None,
    scheduler: SchedulerOption = None,
    cluster: ClusterOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Show where on the face a detector's scores come from."""
    from fera_dist.workflows.explain import explain as explain_model
    from fera_dist.workflows.explain import validate_image_suffix

    validate_image_suffix(out)
    options = {"store": store, "workers": workers, "scheduler": scheduler, "cluster": cluster}
    explanation = explain_model(
        model, source, frame, targets=target, face_id=face_id, path=path, processes=True, **options
    )
    explanation.save(out, overwrite)
    typer.echo(f"{explanation!r}\nThe image is {out}")
