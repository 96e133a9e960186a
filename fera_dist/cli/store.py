"""``fera store info``, ``verify`` and ``prune``."""

from typing import Annotated

import typer

commands = typer.Typer()
store_commands = typer.Typer(help="Inspect, verify and prune a store.", no_args_is_help=True)
commands.add_typer(store_commands, name="store")
StoreArgument = Annotated[str, typer.Argument(metavar="STORE", help="A directory or URL.")]


@store_commands.command("info")
def run_info_command(store: StoreArgument) -> None:
    """Show the contents of a store, and how many jobs are using it."""
    from fera_dist.cli.store_reports import describe_store

    typer.echo(describe_store(store))


@store_commands.command("verify")
def run_verify_command(store: StoreArgument) -> None:
    """Read everything, and mark what is corrupt so that the next run rebuilds it."""
    from fera_dist.cli.store_reports import verify_store

    report, is_valid = verify_store(store)
    typer.echo(report)
    raise typer.Exit(0 if is_valid else 1)


@store_commands.command("prune")
def run_prune_command(
    store: StoreArgument,
    unused_for: Annotated[
        float | None,
        typer.Option(metavar="DAYS", help="Also remove what no job has used for this long."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list what would be removed.")
    ] = False,
) -> None:
    """Remove unfinished and corrupt parts, unless a running job uses them."""
    from fera_dist.cli.store_reports import prune_store

    typer.echo(prune_store(store, unused_for, dry_run))
