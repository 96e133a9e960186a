"""``fera cluster start`` and ``certs``."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()
cluster_commands = typer.Typer(
    help="Start a cluster over SSH, SLURM or Kubernetes.", no_args_is_help=True
)
commands.add_typer(cluster_commands, name="cluster")


@cluster_commands.command("start")
def start_cluster(path: Annotated[Path, typer.Argument(metavar="FILE.toml")]) -> None:
    """Start the cluster in a file, and keep it running until Ctrl-C."""
    from fera_dist.cli.cluster_server import serve_cluster

    try:
        serve_cluster(path, partial(typer.echo, err=True))
    except KeyboardInterrupt:
        typer.echo("The cluster has stopped.", err=True)


@cluster_commands.command("certs")
def create_certificates(
    directory: Annotated[Path, typer.Argument(metavar="[DIRECTORY]")] = Path("fera-certs"),
) -> None:
    """Create certificates for a cluster's scheduler, workers and clients."""
    from fera_dist.cluster.backends.certificates import write_certificates

    write_certificates(directory)
    typer.echo(
        f"The certificates are in {directory}. "
        "Anyone with one of its keys can run code on the cluster."
    )
