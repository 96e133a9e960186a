"""File-level access to a store: listings, deletion and small JSON files."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

from fera_dist.store.artifacts import Store
from fera_dist.store.backend import MAX_CONCURRENT_REQUESTS, read_json, write_json
from fera_dist.store.documents import DOCUMENT_FILE
from fera_dist.store.layout import ARTIFACT_LAYOUTS, ArtifactKey


@dataclass
class FileListing:
    """The files in a store.

    Attributes:
        file_sizes: For each artifact, the size in bytes of each of its files by name.
        foreign_paths: The paths that the store would not have created.
    """

    file_sizes: dict[ArtifactKey, dict[str, int]] = field(default_factory=dict)
    foreign_paths: list[str] = field(default_factory=list)


class StoreFiles:
    """The files of `store`, by paths relative to its root."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._backend = store.backend

    def list_directory(self, directory: str) -> list[str]:
        """Return the sorted names of the files and directories directly in `directory`."""
        return self._store.run_request(_collect_sorted(self._backend.list_dir(directory)))

    def list_files(self, directory: str) -> list[str]:
        """Return the sorted paths, relative to `directory`, of its files at any depth."""
        prefix = f"{directory}/"
        paths = self._store.run_request(_collect_sorted(self._backend.list_prefix(prefix)))
        return [path.removeprefix(prefix) for path in paths]

    def list_artifact_files(self) -> FileListing:
        """Return the files of all artifacts, and the foreign files among and beside them."""
        listing = FileListing()
        for name in self.list_directory(""):
            if not name.startswith(".") and name not in (*ARTIFACT_LAYOUTS, DOCUMENT_FILE):
                listing.foreign_paths.append(name)
        for kind, layout in ARTIFACT_LAYOUTS.items():
            pattern = _compile_path_pattern(len(layout.axes))
            matches = []
            for path in self.list_files(kind):
                if match := pattern.fullmatch(path):
                    matches.append(match)
                elif path != DOCUMENT_FILE:
                    listing.foreign_paths.append(f"{kind}/{path}")
            sizes = self._map_paths(self._get_size, (f"{kind}/{match[0]}" for match in matches))
            for match, size in zip(matches, sizes, strict=True):
                key = ArtifactKey(kind, match["digest"])
                listing.file_sizes.setdefault(key, {})[match["name"]] = size
        return listing

    def read(self, path: str) -> Any:
        """Return the JSON value in the file `path`, or None if it is missing or is not JSON."""
        return self._store.run_request(read_json(self._backend, path))

    def write(self, path: str, value: Any) -> None:
        """Replace the file `path` with `value` as JSON."""
        self._store.run_request(write_json(self._backend, path, value))

    def delete_files(self, directory: str, names: Iterable[str]) -> None:
        """Delete the files `names` in `directory`, and then `directory` if it is empty."""
        self._map_paths(self._backend.delete, (f"{directory}/{name}" for name in names))
        if not self._store.is_remote:  # S3 has no directories
            with suppress(OSError):  # unlike Zarr's `delete_dir`, this fails unless it is empty
                Path(self._store.location, directory).rmdir()

    async def _get_size(self, path: str) -> int:
        try:
            return await self._backend.getsize(path)
        except FileNotFoundError:  # a running job has just renamed it
            return 0

    def _map_paths[T](
        self, request: Callable[[str], Awaitable[T]], paths: Iterable[str]
    ) -> list[T]:
        """Return the result of `request` for each of `paths`, with bounded concurrency."""

        async def run_batch(batch: Sequence[str]) -> list[T]:
            return await asyncio.gather(*map(request, batch))

        results = []
        for batch in batched(paths, MAX_CONCURRENT_REQUESTS, strict=False):
            results += self._store.run_request(run_batch(batch))
        return results


async def _collect_sorted(paths: AsyncIterator[str]) -> list[str]:
    return sorted([path async for path in paths])


def _compile_path_pattern(axis_count: int) -> re.Pattern[str]:
    """Return a pattern for ``<digest>/<name>`` of each file of an array of `axis_count` axes."""
    chunk = rf"c(?:\.\d+){{{axis_count}}}"
    # In a directory, Zarr writes each file under a name that ends in .partial, and renames it.
    temporary = r"(?:zarr|c(?:\.\d+)*)\.[0-9a-f]{32}\.partial"
    return re.compile(rf"(?P<digest>[0-9a-f]{{32}})/(?P<name>zarr\.json|{chunk}|{temporary})")
