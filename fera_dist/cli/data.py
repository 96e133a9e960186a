"""``fera check``, ``import`` and ``weights``."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def check(manifest: Annotated[Path, typer.Argument(metavar="MANIFEST")]) -> None:
    """Say what was understood of a manifest, and list every problem."""
    from fera_dist.datasets import check_manifest

    report = check_manifest(manifest)
    typer.echo(report.format_text())
    raise typer.Exit(1 if report.errors else 0)


@commands.command("import")
def import_standard_database(
    layout: Annotated[str, typer.Argument(metavar="FORMAT", help="Such as ck+, disfa or bp4d.")],
    root: Annotated[Path, typer.Argument(metavar="ROOT", help="The database's directory.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write manifest.csv.")],
) -> None:
    """Write a manifest for a standard database."""
    from fera_dist.datasets import import_database

    typer.echo(import_database(layout, root, out).format_text())


@commands.command()
def weights() -> None:
    """Fetch the face models ahead of time, and print their directory."""
    from fera_dist.faces import fetch_weights

    typer.echo(fetch_weights())
