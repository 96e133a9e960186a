"""Requests to a Zarr store, whose interface is asynchronous. Paths are relative to its root."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

from fsspec.asyn import get_loop, sync
from fsspec.exceptions import FSTimeoutError
from zarr.abc.buffer import Buffer
from zarr.abc.store import Store as ZarrStore
from zarr.buffer import default_buffer_prototype
from zarr.storage import LocalStore

from fera_dist.store.documents import decode_json, encode_json
from fera_dist.store.nfs import revalidate_parents

MAX_CONCURRENT_REQUESTS = 64


def run_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` on the process's I/O thread, and return its result.

    All threads share one event loop, because an S3 session is bound to the loop that created it.
    """
    try:
        return sync(get_loop(), lambda: coroutine)
    except FSTimeoutError as error:  # it has no message; the TimeoutError that it replaces does
        raise error.__cause__ or error from None


async def read_values(backend: ZarrStore, paths: Sequence[str]) -> list[Buffer | None]:
    """Return the content of each of `paths`, or None for a file that does not exist.

    In a directory, a failed lookup is repeated after revalidating the NFS client's cache.
    """
    value_by_path = await _read_concurrently(backend, paths)
    missing_paths = [path for path, value in value_by_path.items() if value is None]
    if missing_paths and isinstance(backend, LocalStore):
        file_by_path = {path: backend.root / path for path in missing_paths}
        directories = await asyncio.to_thread(revalidate_parents, file_by_path.values())
        retry_paths = [path for path, file in file_by_path.items() if file.parent in directories]
        value_by_path |= await _read_concurrently(backend, retry_paths)
    return [value_by_path[path] for path in paths]


async def read_json(backend: ZarrStore, path: str) -> Any:
    """Return the JSON value in the file `path`, or None if it is missing or is not JSON."""
    (data,) = await read_values(backend, [path])
    return decode_json(data)


async def write_json(backend: ZarrStore, path: str, value: Any) -> None:
    """Replace the file `path` with `value` as JSON."""
    await backend.set(path, encode_json(value))


async def _read_concurrently(backend: ZarrStore, paths: Sequence[str]) -> dict[str, Buffer | None]:
    prototype = default_buffer_prototype()
    values = await asyncio.gather(*(backend.get(path, prototype) for path in paths))
    return dict(zip(paths, values, strict=True))
