"""Reading and writing artifacts through Zarr's store interface, in a directory or on S3.

An artifact's chunks are written first and its ``zarr.json`` last, so that file marks it as
finished. The file also contains a checksum and the artifact's metadata. Writes are idempotent.
"""

import asyncio
import io
import re
import zipfile
from collections.abc import Coroutine, Mapping, Sequence
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
from zarr import AsyncArray
from zarr.abc.store import Store as ZarrStore
from zarr.errors import ChunkNotFoundError
from zarr.storage import LocalStore, StorePath

from fera_dist.errors import FeraError, InputError, SetupError
from fera_dist.paths import expand_home
from fera_dist.store.backend import (
    MAX_CONCURRENT_REQUESTS,
    read_values,
    run_coroutine,
    write_json,
)
from fera_dist.store.documents import (
    DOCUMENT_FILE,
    Document,
    Metadata,
    add_checksum,
    build_array_document,
    get_metadata,
    list_chunk_names,
    parse_array_document,
)
from fera_dist.store.initialization import initialize_store
from fera_dist.store.layout import ArtifactKey
from fera_dist.store.nfs import revalidate_parents
from fera_dist.store.remote import format_remote_error, open_url, wait_for_pending_requests


class CorruptArtifactError(FeraError):
    """A finished artifact cannot be read as it was written, for the reason in `cause`."""

    def __init__(self, key: ArtifactKey, cause: str) -> None:
        super().__init__(key, cause)
        self.key = key
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.key} in the store is corrupt ({self.cause}); run again to rebuild it."


class Store:
    """Artifacts by key at `location`, a directory or an fsspec URL. It pickles as its location."""

    def __init__(self, location: str | Path) -> None:
        text = str(location).removeprefix("file://")
        scheme, separator, url_path = text.strip().partition("://")
        self.is_remote = bool(separator)
        # The location appears in other messages and is sent to workers, so it may contain no
        # secret, and this message does not quote it.
        if re.match(r"[^/]*(:.*)?@|.*\?", url_path):
            raise InputError(
                "The store's URL must not contain a user, password or query. For S3, set "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or use ~/.aws/credentials."
            )
        if re.match(r"(?i)s3:(?!//[^/])", text.strip()):  # pathlib collapses the two slashes
            raise InputError("Write an S3 store as a string of the form s3://BUCKET/PREFIX.")
        if self.is_remote:
            self.location = f"{scheme.lower()}://{url_path.rstrip('/')}"
        else:
            self.location = str(expand_home(text).absolute())

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Store, (self.location,)

    @cached_property
    def backend(self) -> ZarrStore:
        """The Zarr store at `location`."""
        return open_url(self.location) if self.is_remote else LocalStore(self.location)

    def prepare(self) -> None:
        """Create the store if `location` is empty; raise SetupError if it holds anything else."""
        self.run_request(initialize_store(self.backend, self.location))

    def read_metadata(self, keys: Sequence[ArtifactKey]) -> list[Metadata | None]:
        """Return the metadata of each of `keys`, or None if its document is missing or corrupt."""
        return [
            None if document is None else get_metadata(document)
            for batch in batched(keys, MAX_CONCURRENT_REQUESTS, strict=False)
            for document in self._read_documents(batch)
        ]

    def write(self, key: ArtifactKey, array: np.ndarray, metadata: Metadata | None = None) -> None:
        """Store `array` and its `metadata` as the artifact `key`."""
        document = build_array_document(key.kind, array, metadata or {})
        self.run_request(self._write_array(key, array, document))

    def open(self, key: ArtifactKey) -> StoredArray:
        """Return the artifact `key` without reading its chunks, or raise CorruptArtifactError."""
        (document,) = self._read_documents([key])
        if document is None:
            raise CorruptArtifactError(key, "its metadata is missing or altered")
        return StoredArray(self, key, document)

    def read(self, key: ArtifactKey) -> np.ndarray:
        """Return the whole array of the artifact `key`, or raise CorruptArtifactError."""
        return self.open(key)[:]

    def write_archive(
        self, key: ArtifactKey, arrays: Mapping[str, np.ndarray], metadata: Metadata | None = None
    ) -> None:
        """Store the named `arrays`, as the bytes of a .npz file, and `metadata` under `key`."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, array in arrays.items():
                # np.savez would add a timestamp, and two writers must write the same bytes.
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)
        self.write(key, np.frombuffer(buffer.getbuffer(), np.uint8), metadata)

    def read_archive(self, key: ArtifactKey) -> tuple[dict[str, np.ndarray], Metadata]:
        """Return the named arrays and the metadata that `write_archive` stored under `key`."""
        stored_array = self.open(key)
        with np.load(io.BytesIO(stored_array[:].tobytes())) as arrays:
            return dict(arrays), stored_array.metadata

    def discard(self, key: ArtifactKey) -> None:
        """Mark the artifact `key` as unfinished, so that it is computed again."""
        self.delete_file(f"{key}/{DOCUMENT_FILE}")

    def delete_file(self, path: str) -> None:
        """Delete the file at `path`, relative to the store's root, if it exists."""
        self.run_request(self.backend.delete(path))

    def run_request[T](self, request: Coroutine[Any, Any, T]) -> T:
        """Return the result of `request`, a coroutine that uses `backend`.

        An error of the file system, the network or the storage service is raised as SetupError.
        """
        try:
            return run_coroutine(request)
        except Exception as error:
            if self.is_remote and (message := format_remote_error(self.location, error)):
                run_coroutine(wait_for_pending_requests())
                raise SetupError(message) from None
            if not isinstance(error, OSError):
                raise
            raise SetupError(
                f"Cannot use the store at {self.location}: {error.strerror or error}. "
                "Free disk space or grant access there, or choose another with `store=`."
            ) from None

    def _read_documents(self, keys: Sequence[ArtifactKey]) -> list[Document | None]:
        paths = [f"{key}/{DOCUMENT_FILE}" for key in keys]
        values = self.run_request(read_values(self.backend, paths))
        return list(map(parse_array_document, keys, values, strict=True))

    async def _write_array(self, key: ArtifactKey, array: np.ndarray, document: Document) -> None:
        if array.size:
            await _open_zarr_array(self.backend, key, document).setitem(..., array)
        await write_json(self.backend, f"{key}/{DOCUMENT_FILE}", add_checksum(key, document))


class StoredArray:
    """A finished artifact, with its `metadata`, `shape` and `dtype`. Slicing it reads rows."""

    def __init__(self, store: Store, key: ArtifactKey, document: Document) -> None:
        self._store = store
        self._key = key
        self._document = document
        self.metadata = get_metadata(document)
        self.shape = tuple(document["shape"])
        self.dtype = np.dtype(document["data_type"])

    def __getitem__(self, rows: slice) -> np.ndarray:
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)[rows]
        array = _open_zarr_array(self._store.backend, self._key, self._document)
        try:
            return np.asarray(self._store.run_request(self._read_rows(array, rows)))
        except ChunkNotFoundError:
            chunk = self._store.run_request(self._find_missing_chunk()) or "a chunk"
            raise CorruptArtifactError(self._key, f"{chunk} is missing") from None
        except (ValueError, RuntimeError) as error:  # from the checksum or the decompressor
            first_sentence = str(error).split(". ")[0]
            raise CorruptArtifactError(self._key, first_sentence) from None

    async def _read_rows(self, array: AsyncArray, rows: slice) -> Any:
        """Return `rows` of `array`, retrying once in case NFS has cached a failed lookup."""
        try:
            return await array.getitem(rows)
        except ChunkNotFoundError:
            if self._store.is_remote:
                raise
        document_path = Path(self._store.location, str(self._key), DOCUMENT_FILE)
        await asyncio.to_thread(revalidate_parents, [document_path])
        return await array.getitem(rows)

    async def _find_missing_chunk(self) -> str | None:
        """Return the path of the first missing chunk, or None if all have been written since."""
        for name in list_chunk_names(self._document):
            path = f"{self._key}/{name}"
            if not await self._store.backend.exists(path):
                return path
        return None


def _open_zarr_array(backend: ZarrStore, key: ArtifactKey, document: Any) -> AsyncArray:
    """Return the array `key` in `backend`, described by `document`, without any I/O.

    By default Zarr omits chunks that equal the fill value, and reads a lost chunk as that value.
    """
    return AsyncArray(
        document,
        StorePath(backend, str(key)),
        {"write_empty_chunks": True, "read_missing_chunks": False},
    )
