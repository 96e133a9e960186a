"""Writing files so that none is left half written, or replaced unexpectedly."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from locket import LockError, lock_file

from fera_dist.errors import InputError, SetupError

_TEMPORARY_PREFIX = ".partial-"
_STAGING_NAME = "fera-output"  # within a temporary directory, beside its lock
_LOCK_NAME = ".lock"


@contextmanager
def open_staging_directory(output_directory: Path) -> Iterator[Path]:
    """Yield a hidden, empty directory in `output_directory`, from which files can be renamed."""
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
        _remove_abandoned_directories(output_directory)
        with TemporaryDirectory(
            prefix=_TEMPORARY_PREFIX, dir=output_directory, ignore_cleanup_errors=True
        ) as absolute_path:
            # The absolute path may lie on another mount than a relative `output_directory`.
            temporary_directory = output_directory / Path(absolute_path).name
            with lock_path(temporary_directory / _LOCK_NAME):
                staging_directory = temporary_directory / _STAGING_NAME
                staging_directory.mkdir()
                yield staging_directory
    except OSError as error:
        raise SetupError(
            f"Cannot write in {output_directory}: {error.strerror or error}. Free disk space or "
            "grant access there, or choose another `out=`."
        ) from None


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on the file `path`, which is created if it is missing."""
    with ExitStack() as stack:
        with suppress(OSError):  # some network file systems have no locks
            stack.enter_context(lock_file(path))
        yield


def _remove_abandoned_directories(output_directory: Path) -> None:
    """Remove the staging directories of killed processes, whose locks are no longer held."""
    for staging_directory in output_directory.glob(f"{_TEMPORARY_PREFIX}*/{_STAGING_NAME}"):
        with suppress(LockError, OSError):
            with lock_file(staging_directory.parent / _LOCK_NAME, timeout=0):
                shutil.rmtree(staging_directory)
            shutil.rmtree(staging_directory.parent)


def flush_files(directory: Path) -> None:
    """Sync the files below `directory`, so that a power cut leaves none empty after a rename."""
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def write_json(path: Path, content: Any) -> None:
    """Write `content` to `path` as strict JSON in UTF-8."""
    path.write_text(json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False), "utf-8")


@contextmanager
def write_files_atomically(paths: Iterable[Path], overwrite: bool) -> Iterator[Mapping[Path, Path]]:
    """Yield a temporary path for each of `paths`. Those that are written then replace them all.

    Without `overwrite`, none is replaced if any of `paths` has other content.
    """
    with ExitStack() as stack:
        staging_directories: dict[Path, Path] = {}
        temporary_paths = {}
        for path in paths:
            if path.is_dir():
                raise InputError(f"{path} is a directory; give the name of a file to write.")
            if path.parent not in staging_directories:
                staging_directory = stack.enter_context(open_staging_directory(path.parent))
                staging_directories[path.parent] = staging_directory
            temporary_paths[path] = staging_directories[path.parent] / path.name
        yield temporary_paths
        written_paths = [path for path in temporary_paths if temporary_paths[path].exists()]
        for path in written_paths:
            if not overwrite and _has_other_content(path, temporary_paths[path]):
                raise make_output_exists_error(path)
        for staging_directory in staging_directories.values():
            flush_files(staging_directory)
        for path in written_paths:
            temporary_paths[path].replace(path)


def _has_other_content(path: Path, new_path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0 and not filecmp.cmp(new_path, path, False)


def make_output_exists_error(path: Path) -> InputError:
    """Return the error for an output `path` that may be replaced only with `overwrite`."""
    return InputError(
        f"{path} exists and holds something else; choose another name, or add `overwrite=True`. "
        "Finished work stays in the store."
    )
