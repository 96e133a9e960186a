"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = "fera-store"

StoreOption = Annotated[
    str, typer.Option(metavar="PATH_OR_URL", help="Where finished work is cached.")
]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="Workers on this host. [default: one per core]")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Use a running Dask scheduler.")
]
ClusterOption = Annotated[
    Path | None, typer.Option(metavar="FILE.toml", help="Start or join the cluster in this file.")
]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace output that differs.")]
InputsArgument = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Videos, photos, directories or manifests.")
]
ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="The model that a run wrote.")]
