"""Write a run's files into its output directory, replacing only files that a run wrote."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fera_dist.errors import InputError
from fera_dist.output.atomic import flush_files, lock_path, open_staging_directory, write_json
from fera_dist.output.protected_inputs import validate_not_inputs

SETTINGS_FILE = "experiment.json"
INDEX_FILE = ".fera-files.json"
_LOCK_FILE = ".fera-files.lock"
_SUBDIRECTORY_PATTERNS = ("model/*", "tables/*", "variants/*/*", "variants/*/tables/*")
_SHARED_FILES = (
    r"(experiment|results)\.json|report\.html|tables/stages\.(csv|tex)"
    r"|tables/(figures|kernels|losses)\.tex"
)
# The relative paths that a run may write. No other file is ever replaced or deleted.
_EXPERIMENT_FILES = re.compile(
    rf"{_SHARED_FILES}|predictions\.csv|model/model\.json"
    r"|model/(coef|labels|person|reference|(rows|columns|transform)\.\d[\w.]*)\.npy"
    r"|tables/(labels|figures|folds|fits|kernels|losses)\.csv"
    r"|tables/(subjects|confusion|detections)\.(csv|tex)"
)
_STUDY_FILES = re.compile(
    rf"{_SHARED_FILES}|(study|comparisons)\.csv|tables/matrix\.(csv|tex)"
    r"|tables/(comparisons|targets)\.tex"
    r"|variants/\d{2,3}/(results\.json|predictions\.csv|tables/labels\.csv)"
)


class _Index(BaseModel):
    """The content of `INDEX_FILE`: what the last run read, and the SHA-256 of what it wrote."""

    input_digest: str | None
    files: dict[str, str]


@dataclass(frozen=True)
class ResultsDirectory:
    """The output directory of one experiment or study.

    Attributes:
        path: The directory, which need not exist and may contain other files.
        settings: The content of `SETTINGS_FILE`.
        is_study: Whether the run writes a study's files or an experiment's.
        list_input_paths: Returns the paths of the run's inputs, which are never replaced.
        overwrite: Whether the results of another run may be replaced.
    """

    path: Path
    settings: Any
    is_study: bool
    list_input_paths: Callable[[], Iterable[Path]]
    overwrite: bool

    def validate(self, input_digest: str | None = None) -> None:
        """Raise an error if the run may not write here.

        `input_digest` identifies the content of the run's inputs, once they have been read.
        """
        with open_staging_directory(self.path):  # raises unless the directory is writable
            self._list_replaceable_files(input_digest)

    @contextmanager
    def replace_files(self, input_digest: str) -> Iterator[Path]:
        """Yield an empty directory, whose files then replace those of the previous run."""
        with open_staging_directory(self.path) as staging_directory:
            yield staging_directory
            write_json(staging_directory / SETTINGS_FILE, self.settings)
            new_names = _sort_for_writing(
                path.relative_to(staging_directory).as_posix()
                for path in staging_directory.rglob("*")
                if path.is_file()
            )
            assert all(map(self._output_pattern.fullmatch, new_names)), new_names
            hashes = {name: _hash_file(staging_directory / name) for name in new_names}
            index = _Index(input_digest=input_digest, files=hashes)
            write_json(staging_directory / INDEX_FILE, index.model_dump())
            flush_files(staging_directory)
            with lock_path(self.path / _LOCK_FILE):
                # Another run may have finished since `validate`.
                old_names = self._list_replaceable_files(input_digest)
                # In this order, the index lists every file that an interrupted run leaves.
                for name in reversed(_sort_for_writing(old_names)):
                    self._delete_file(name)
                for name in (INDEX_FILE, *new_names):
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    (staging_directory / name).replace(self.path / name)

    @property
    def _output_pattern(self) -> re.Pattern[str]:
        return _STUDY_FILES if self.is_study else _EXPERIMENT_FILES

    def _list_replaceable_files(self, input_digest: str | None) -> list[str]:
        """Return the previous run's files, or raise InputError if any file is in the way."""
        existing_names = self._list_reserved_files()
        index = self._read_index(existing_names)
        replaceable_names = []
        edited_names: list[str] = []
        foreign_names: list[str] = []
        for name in existing_names:
            if name in index.files and index.files[name] == _hash_file(self.path / name):
                replaceable_names.append(name)
            elif self._output_pattern.fullmatch(name):
                is_edited = name in index.files and (self.path / name).is_file()
                (edited_names if is_edited else foreign_names).append(name)
        affected_names = [*replaceable_names, *edited_names, *foreign_names]
        validate_not_inputs((self.path / name for name in affected_names), self.list_input_paths())
        foreign_names += self._list_blocked_directories()
        if foreign_names:
            raise InputError(
                f"{self.path / foreign_names[0]} was not written by fera_dist, and the run needs "
                "that name; move it, or choose another `out=`."
            )
        if affected_names and not self.overwrite:
            self._validate_same_run(index, input_digest, edited_names)
        return affected_names

    def _validate_same_run(
        self, index: _Index, input_digest: str | None, edited_names: list[str]
    ) -> None:
        if edited_names:
            cause = f"results whose {edited_names[0]} has been changed since"
        elif self._read_settings() not in (None, self.settings):
            cause = "the results of other settings"
        elif index.input_digest is None or input_digest not in (None, index.input_digest):
            cause = "the results of other labels, media or another version of fera_dist"
        else:
            return
        raise InputError(
            f"{self.path} already holds {cause}; choose another `out=`, or add `overwrite=True`."
        )

    def _list_reserved_files(self) -> list[str]:
        """Return the existing relative paths that an experiment or a study may write."""
        patterns = ("*", *_SUBDIRECTORY_PATTERNS)
        paths = (path for pattern in patterns for path in self.path.glob(pattern))
        names = (path.relative_to(self.path).as_posix() for path in paths)
        return sorted(
            name
            for name in names
            if _EXPERIMENT_FILES.fullmatch(name) or _STUDY_FILES.fullmatch(name)
        )

    def _list_blocked_directories(self) -> list[str]:
        """Return the run's subdirectories whose name belongs to a file or a symbolic link."""
        names = ("tables", "variants" if self.is_study else "model")
        paths = (self.path / name for name in names)
        return [p.name for p in paths if p.is_symlink() or (p.exists() and not p.is_dir())]

    def _read_settings(self) -> Any:
        with suppress(OSError, ValueError):
            return json.loads((self.path / SETTINGS_FILE).read_bytes())
        return None

    def _read_index(self, existing_names: list[str]) -> _Index:
        with suppress(OSError, ValidationError):
            return _Index.model_validate_json((self.path / INDEX_FILE).read_bytes())
        match self._read_settings():
            case [{"train": _, "weight_floor": _}, *_]:  # results from before 0.3.0 have no index
                pattern = _STUDY_FILES if (self.path / "variants").is_dir() else _EXPERIMENT_FILES
                names = filter(pattern.fullmatch, existing_names)
                hashes = {name: _hash_file(self.path / name) for name in names}
                return _Index(input_digest=None, files=hashes)
        return _Index(input_digest=None, files={})

    def _delete_file(self, name: str) -> None:
        """Delete the file `name`, and each of its parent directories that is then empty."""
        (self.path / name).unlink()
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()


def _sort_for_writing(names: Iterable[str]) -> list[str]:
    """Put model.json and results.json last, since each says that the files before it are whole."""
    return sorted(names, key=lambda name: (name == "results.json", name.endswith("model.json")))


def _hash_file(path: Path) -> str:
    """Return the SHA-256 of `path`, or "" if it is not a regular file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
