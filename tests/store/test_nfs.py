"""Reads through a model of an NFS client's cache of failed lookups (nfs(5), ``lookupcache``)."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from fera_dist.store import ArtifactKey, CorruptArtifactError
from fera_dist.store.files import StoreFiles
from fera_dist.store.maintenance import find_missing_artifacts
from tests.support.nfs_model import NfsClient
from tests.support.sample_store import PIXELS

KEY = ArtifactKey.from_inputs("volumes", 0)


@pytest.fixture
def nfs_client(empty_store, monkeypatch):
    return NfsClient(Path(empty_store.location), monkeypatch)


@pytest.mark.parametrize("directory_exists", [False, True])
@pytest.mark.parametrize("method", ["read_metadata", "read"])
def test_read_cached_missing_document_is_found(empty_store, nfs_client, directory_exists, method):
    if directory_exists:  # left by a killed task
        (nfs_client.root / str(KEY)).mkdir()
    assert find_missing_artifacts(empty_store, [KEY]) == [KEY]
    empty_store.write(KEY, PIXELS, {"frames": 100})  # the model treats writes as another host's
    with pytest.raises(FileNotFoundError):
        (nfs_client.root / str(KEY) / "zarr.json").read_bytes()
    if method == "read_metadata":
        assert empty_store.read_metadata([KEY]) == [{"frames": 100}]
    else:
        np.testing.assert_array_equal(empty_store.read(KEY), PIXELS)


def test_read_cached_missing_chunk_is_found_after_rebuild(empty_store, nfs_client):
    empty_store.write(KEY, PIXELS)
    chunk_path = nfs_client.root / str(KEY) / "c.1.0.0"
    chunk_path.unlink()
    with pytest.raises(CorruptArtifactError, match="is missing"):
        empty_store.read(KEY)
    empty_store.write(KEY, PIXELS)
    assert chunk_path in nfs_client.missing_paths
    np.testing.assert_array_equal(empty_store.read(KEY), PIXELS)


def test_files_read_cached_missing_file_is_found(empty_store, nfs_client):
    files = StoreFiles(empty_store)
    assert files.read(".jobs/pruning.json") is None
    files.write(".jobs/pruning.json", {"ended": False})
    assert files.read(".jobs/pruning.json") == {"ended": False}


def test_read_metadata_absent_artifacts_opens_each_directory_once(empty_store, nfs_client):
    keys = [ArtifactKey.from_inputs("volumes", index) for index in range(64)]
    assert empty_store.read_metadata(keys) == [None] * 64
    assert nfs_client.opened_directories == [nfs_client.root, nfs_client.root / "volumes"]


def test_read_deleted_artifact_raises_without_waiting(empty_store, monkeypatch):
    empty_store.write(KEY, PIXELS)
    shutil.rmtree(Path(empty_store.location, str(KEY)))
    monkeypatch.delattr(time, "sleep")
    monkeypatch.delattr("asyncio.sleep")
    with pytest.raises(CorruptArtifactError, match="metadata is missing"):
        empty_store.read(KEY)
