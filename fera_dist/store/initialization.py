"""Creating a store, without replacing any file of another program."""

import asyncio
import re
from typing import Any

from zarr.abc.store import Store as ZarrStore

from fera_dist.errors import SetupError
from fera_dist.store.backend import read_json, write_json
from fera_dist.store.documents import (
    DOCUMENT_FILE,
    GROUP_DOCUMENT,
    ROOT_DOCUMENT,
    get_format_version,
)
from fera_dist.store.layout import ARTIFACT_LAYOUTS, FORMAT_VERSION

GROUP_DOCUMENT_PATHS = tuple(f"{kind}/{DOCUMENT_FILE}" for kind in ARTIFACT_LAYOUTS)
_TEMPORARY_DOCUMENT_PATTERN = re.compile(r"zarr\.\w+\.partial")


async def initialize_store(backend: ZarrStore, location: str) -> None:
    """Write the root and group documents of `backend`, unless it is already a store.

    Raises:
        SetupError: `location` contains other files, or a store of another format.
    """
    root_document = await read_json(backend, DOCUMENT_FILE)
    format_version = get_format_version(root_document)
    if format_version is not None:
        validate_format_version(format_version, location)
        return
    if root_document or await _has_foreign_files(backend):
        raise SetupError(
            f"{location} holds other files and is not a fera store; "
            "set `store=` to a new or empty directory."
        )
    await asyncio.gather(
        *(write_json(backend, path, GROUP_DOCUMENT) for path in GROUP_DOCUMENT_PATHS)
    )
    await write_json(backend, DOCUMENT_FILE, ROOT_DOCUMENT)


def validate_format_version(format_version: Any, location: str) -> None:
    """Raise SetupError unless this release reads `format_version`, of the store at `location`."""
    if format_version != FORMAT_VERSION:
        raise SetupError(
            f"The store at {location} has format {format_version}, and this version reads "
            f"format {FORMAT_VERSION}; upgrade fera_dist or choose another with `store=`."
        )


async def _has_foreign_files(backend: ZarrStore) -> bool:
    """Return whether `backend`, which has no valid root document, has files of another program.

    Another process may be creating the store, or its root document may be corrupt.
    """
    names = {name for name in await _list_names(backend, "") if not name.startswith(".")}
    if names - {*ARTIFACT_LAYOUTS, DOCUMENT_FILE} or names == {DOCUMENT_FILE}:
        return True
    for kind in names & ARTIFACT_LAYOUTS.keys():
        if not await _list_names(backend, kind):
            continue
        if await read_json(backend, f"{kind}/{DOCUMENT_FILE}") != GROUP_DOCUMENT:
            return True
    return False


async def _list_names(backend: ZarrStore, directory: str) -> list[str]:
    """Return the entries of `directory`, except documents that are still being written."""
    names = [name async for name in backend.list_dir(directory)]
    return [name for name in names if name and not _TEMPORARY_DOCUMENT_PATTERN.fullmatch(name)]
