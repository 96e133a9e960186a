"""The files that a prediction writes, and their validation before any work is done."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fera_dist.datasets import Item
from fera_dist.errors import InputError, format_unknown_name
from fera_dist.output.atomic import make_output_exists_error
from fera_dist.output.openface import choose_file_names
from fera_dist.output.protected_inputs import validate_not_inputs
from fera_dist.paths import expand_home

FORMATS = ("csv", "parquet", "openface")
_FORMAT_BY_SUFFIX = {".csv": "csv", ".parquet": "parquet"}
_VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".webm", ".avi")
_PARQUET_SIGNATURE = b"PAR1"
# What the first line contains in a file that fera_dist wrote for each role.
_SIGNATURE_BY_ROLE = {
    "out": b",frame,face_id,timestamp,success,status,",
    "events": b",face_id,target,onset,peak,offset,",
    "summary": b",face_id,frames,frames_scored,",
    "openface": b"frame,face_id,timestamp,confidence,success,",
    "overlay": b"",
}


@dataclass(frozen=True)
class OutputFile:
    """A file to write in `format`. Its `role` is a key of `_SIGNATURE_BY_ROLE`."""

    path: Path
    role: str
    format: str = "csv"


@dataclass(frozen=True)
class Destinations:
    """The output options of `predict`. With the `format` "openface", `out` is a directory."""

    out: str | Path | None = None
    format: str | None = None
    events: str | Path | None = None
    summary: str | Path | None = None
    overlay: str | Path | None = None

    def __post_init__(self) -> None:
        if self.format is not None and self.format not in FORMATS:
            raise InputError(format_unknown_name("format", self.format, FORMATS))
        if self.format and self.out is None:
            raise InputError(f"The format {self.format} needs somewhere to write; give `out=` too.")

    def list_files(self, items: Sequence[Item]) -> dict[str | Item, OutputFile]:
        """Return the files for `items`: each by its role, or an OpenFace file by its item."""
        files: dict[str | Item, OutputFile] = {}
        if self.out is not None and self.format == "openface":
            files |= _list_openface_files(expand_home(self.out), items)
        elif self.out is not None:
            files["out"] = _make_table_file(self.out, "out", self.format)
        for role, path in (("events", self.events), ("summary", self.summary)):
            if path is not None:
                files[role] = _make_table_file(path, role, None)
        if self.overlay is not None:
            files["overlay"] = _make_overlay_file(expand_home(self.overlay), len(items))
        return files


def _list_openface_files(directory: Path, items: Sequence[Item]) -> dict[str | Item, OutputFile]:
    if directory.suffix.lower() in _FORMAT_BY_SUFFIX and not directory.is_dir():
        raise InputError(
            f'`format="openface"` writes one file for each input, and {directory} names a file; '
            "give `out=` a directory."
        )
    names = choose_file_names(items)
    return {item: OutputFile(directory / name, "openface") for item, name in names.items()}


def _make_table_file(path: str | Path, role: str, format: str | None) -> OutputFile:
    suffix_format = _FORMAT_BY_SUFFIX.get(Path(path).suffix.lower())
    if not (format or suffix_format):
        hint = ', or add `format="openface"` to fill a directory' if role == "out" else ""
        raise InputError(f"`{role}=` {path} must end in .csv or .parquet; rename it{hint}.")
    if format and suffix_format and format != suffix_format:
        raise InputError(
            f"`{role}=` {path} is named as {suffix_format}, not {format}; change either."
        )
    return OutputFile(expand_home(path), role, format or str(suffix_format))


def _make_overlay_file(path: Path, item_count: int) -> OutputFile:
    if path.suffix.lower() not in _VIDEO_SUFFIXES:
        raise InputError(f"`overlay=` {path} must end in {' or '.join(_VIDEO_SUFFIXES)}.")
    if item_count > 1:
        raise InputError(
            f"`overlay=` draws on one video, and the inputs hold {item_count:,}; give one at a "
            "time."
        )
    return OutputFile(path, "overlay", "video")


def validate_output_files(
    files: Collection[OutputFile], input_paths: Iterable[Path], overwrite: bool
) -> None:
    """Raise InputError if one of `files` would replace an input or another of `files`.

    Without `overwrite`, also if it would replace a file that no prediction can have written.
    """
    real_paths: set[str] = set()
    for file in files:
        real_path = os.path.realpath(file.path)
        if real_path in real_paths:
            raise InputError(f"{file.path} is named for two outputs; give each its own file.")
        real_paths.add(real_path)
    validate_not_inputs((file.path for file in files), input_paths)
    for file in files:
        if not file.path.exists():
            continue
        if not file.path.is_file():
            kind = "a directory" if file.path.is_dir() else "no regular file"
            raise InputError(f"{file.path} is {kind}; give the name of a file to write.")
        if not overwrite and not _is_empty_or_has_signature(file):
            raise make_output_exists_error(file.path)


def _is_empty_or_has_signature(file: OutputFile) -> bool:
    signature = _PARQUET_SIGNATURE if file.format == "parquet" else _SIGNATURE_BY_ROLE[file.role]
    with suppress(OSError), file.path.open("rb") as stream:
        first_line = stream.readline(200)
        return not first_line or signature in first_line
    return False
