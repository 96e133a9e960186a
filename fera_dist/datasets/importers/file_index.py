"""A read-only index of the files under a database's root directory."""

import filecmp
import os
import re
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.files import guard_file_read
from fera_dist.errors import InputError
from fera_dist.messages import format_list, truncate_list

MAX_FILE_COUNT = 10_000_000
IMAGE_SUFFIX = r"\.(?:png|jpe?g|bmp)"
VIDEO_BY_STEM = r"([^/]+)\.(?:avi|mp4)"
VIDEO_BY_DIRECTORY = r"([^/]+)/[^/]+\.avi"
# Marks where a pattern accepts one more directory, such as the name of an unpacked archive.
EXTRA_DIRECTORY = r"(?:[^/]+/)?"
_REPEATED_DIRECTORY = re.compile(r"(/[^/]+)\1+(?=/)", re.IGNORECASE)
_MAX_NUMBER_DIGITS = 18  # fits int64


class FileIndex:
    """Finds files by the ends of their paths, ignoring parent directories and letter case.

    A `pattern` is a regular expression, and a `key` is the groups of its match, in lower case,
    joined by slashes. If no path matches a key exactly, paths with a repeated directory or an
    `EXTRA_DIRECTORY` are used. The index also collects the notes for the report. It is thread-safe.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._paths = _list_files(root)
        self._collapsed_paths = [_REPEATED_DIRECTORY.sub(r"\1", path) for path in self._paths]
        self._keys_by_note: dict[str, set[str]] = {}
        self._cached_results: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def compute_once[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(self, *arguments)`, cached for all items."""
        cache_key = (function, arguments)
        with self._lock:
            if cache_key not in self._cached_results:
                self._cached_results[cache_key] = function(self, *arguments)
            return self._cached_results[cache_key]

    def list_keys(self, pattern: str) -> list[str]:
        """Return the sorted keys of the files that match `pattern`."""
        return sorted(self.compute_once(FileIndex._group_paths, pattern))

    def list_files(self, pattern: str, key: str) -> list[Path]:
        """Return the files that match `pattern` with `key`."""
        paths_by_key = self.compute_once(FileIndex._group_paths, pattern)
        return [Path(path) for path in paths_by_key.get(key, ())]

    def find_file(self, pattern: str, key: str) -> Path | None:
        """Return the one distinct file that matches `pattern` with `key`, or None."""
        return get_unique_file(self.list_files(pattern, key))

    def require_file(self, pattern: str, key: str, description: str) -> Path:
        """Return the result of `find_file`, or raise an InputError that names `description`."""
        path = self.find_file(pattern, key)
        if path is None:
            raise InputError(f"found no {description}; unpack it under {self.root}.")
        return path

    def require_images(self, pattern: str, key: str) -> dict[int, Path]:
        """Return the images that match `pattern` with `key`, by ascending image number.

        Raises:
            InputError: There are no images, or several directories with different images.
        """
        paths = self.list_files(pattern, key)
        if not paths:
            raise InputError(f"found no images; unpack them under {self.root}.")
        paths_by_directory: dict[Path, list[tuple[int, Path]]] = {}
        for path in paths:
            number = parse_last_number(path.name)
            paths_by_directory.setdefault(path.parent, []).append((number, path))
        first_sequence, *other_sequences = map(sorted, paths_by_directory.values())
        images = dict(first_sequence)
        has_repeated_number = len(images) < len(first_sequence)
        if has_repeated_number or not all(_is_copy(images, other) for other in other_sequences):
            directories = format_list(sorted(map(str, paths_by_directory)))
            raise InputError(f"found more than one set of images in {directories}; keep one.")
        if other_sequences:
            self.add_note("Used the first of several identical image directories", key)
        return images

    def add_note(self, text: str, key: str) -> None:
        """Record the note `text` for the item `key`. Items with equal `text` share one line."""
        with self._lock:
            self._keys_by_note.setdefault(text, set()).add(key)

    @contextmanager
    def record_errors(self, consequence: str, key: str) -> Iterator[None]:
        """Turn an InputError in the block into a note for `key` that ends with `consequence`."""
        try:
            yield
        except InputError as error:
            self.add_note(f"{error} {consequence}", key)

    @property
    def notes(self) -> list[str]:
        """One line for each distinct note, with its first key and a count of the others."""
        return [
            f"{text}: {' '.join(truncate_list(sorted(keys), 1))}."
            for text, keys in sorted(self._keys_by_note.items())
        ]

    def _group_paths(self, pattern: str) -> dict[str, list[str]]:
        """Return the paths that match `pattern` by key, preferring exact to nested matches."""
        flags = re.IGNORECASE | re.ASCII
        exact_pattern = re.compile(f"/(?:{pattern.replace(EXTRA_DIRECTORY, '')})$", flags)
        nested_pattern = re.compile(f"/(?:{pattern})$", flags)
        exact_groups: dict[str, list[str]] = {}
        nested_groups: dict[str, list[str]] = {}
        for path, collapsed_path in zip(self._paths, self._collapsed_paths, strict=True):
            if match := exact_pattern.search(path):
                exact_groups.setdefault(_get_key(match), []).append(path)
            elif match := nested_pattern.search(collapsed_path):
                nested_groups.setdefault(_get_key(match), []).append(path)
        for key in nested_groups:
            action = "Ignored" if key in exact_groups else "Used"
            self.add_note(f"{action} files below a repeated or extra directory", key)
        return nested_groups | exact_groups


def get_unique_file(paths: list[Path]) -> Path | None:
    """Return the first of `paths`, or None if there is none.

    Raises:
        InputError: The files are not all identical.
    """
    for other_path in paths[1:]:
        if not _has_same_content(paths[0], other_path):
            raise InputError(f"{paths[0]} and {other_path} differ, and either could be meant.")
    return paths[0] if paths else None


def parse_last_number(file_name: str) -> int:
    """Return the last integer in `file_name`, ignoring its extension."""
    stem = file_name.rpartition(".")[0] or file_name
    numbers = re.findall("[0-9]+", stem)
    if not numbers:
        raise InputError(f"{quote_text(file_name)} has no frame number.")
    return int(numbers[-1][-_MAX_NUMBER_DIGITS:])


def group_by_last_number(paths: Iterable[Path]) -> dict[int, list[Path]]:
    """Return `paths` grouped by the last integer in their names."""
    paths_by_number: dict[int, list[Path]] = {}
    for path in paths:
        paths_by_number.setdefault(parse_last_number(path.name), []).append(path)
    return paths_by_number


def _get_key(match: re.Match[str]) -> str:
    return "/".join(match.groups()).lower()


def _is_copy(images: dict[int, Path], sequence: list[tuple[int, Path]]) -> bool:
    """Return whether `sequence` has the same image numbers and content as `images`."""
    if [number for number, _ in sequence] != list(images):
        return False
    return all(_has_same_content(images[number], path) for number, path in sequence)


def _has_same_content(path: Path, other_path: Path) -> bool:
    with guard_file_read(other_path, megabytes=1_000_000):
        return filecmp.cmp(path, other_path, shallow=False)


def _list_files(root: Path) -> list[str]:
    """Return the POSIX paths of the files under `root`, following links, except hidden files."""

    def raise_listing_error(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    paths: list[str] = []
    visited_directories = set()
    for directory, subdirectories, file_names in os.walk(
        root, onerror=raise_listing_error, followlinks=True
    ):
        real_directory = os.path.realpath(directory)
        if real_directory in visited_directories:
            subdirectories.clear()
            continue
        visited_directories.add(real_directory)
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        )
        prefix = Path(directory).as_posix()
        paths += [f"{prefix}/{name}" for name in sorted(file_names) if not name.startswith(".")]
        if len(paths) > MAX_FILE_COUNT:
            raise InputError(
                f"{root} contains over {MAX_FILE_COUNT:,} files; specify the database's directory."
            )
    return paths
