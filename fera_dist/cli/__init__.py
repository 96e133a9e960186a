"""The ``fera`` command: arguments, printing and exit codes.

Each command imports what it needs when it runs, so that ``fera --help`` is quick.
"""

import atexit
import gc
import os
import signal
import sys

from fera_dist.cli.messages import exit_on_errors
from fera_dist.errors import FeraError


def main() -> None:
    """Exit with 0 for success, 1 for an error, 2 for a wrong command line, 130 after Ctrl-C."""
    received_signals: list[int] = []

    def handle_signal(signal_number: int, frame: object) -> None:
        if received_signals:  # a second signal does not wait for the workers to close
            os._exit(128 + signal_number)
        received_signals.append(signal_number)
        raise KeyboardInterrupt

    for signal_number in (signal.SIGINT, signal.SIGTERM):  # a batch system sends the second
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, handle_signal)
    try:
        _configure_process()
        _run_command()
    except BaseException as error:  # libraries turn an interruption into errors of their own
        if not received_signals or (isinstance(error, SystemExit) and not error.code):
            raise
        print("Interrupted. Finished work is kept; run again to go on.", file=sys.stderr)
        sys.exit(128 + received_signals[0])


def _configure_process() -> None:
    for library in ("OMP", "OPENBLAS", "MKL"):  # Dask supplies the parallelism
        os.environ[f"{library}_NUM_THREADS"] = "1"
    for stream in (sys.stdout, sys.stderr):  # messages quote users' text, in any script
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # Libraries create many objects and no garbage, so the collector only slows start-up and exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _run_command() -> None:
    import typer

    from fera_dist.cli import cluster, data, experiments, inspection, prediction, store

    app = typer.Typer(
        help="Train and test detectors of facial Action Units and emotions.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in (experiments, prediction, inspection, data, store, cluster):
        app.add_typer(module.commands)
    try:
        app(prog_name="fera")
    except FeraError as error:
        exit_on_errors([str(error)])
