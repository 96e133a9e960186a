"""Writing and reading artifacts."""

import errno
import pickle
from pathlib import Path

import numpy as np
import pytest
import zarr

from fera_dist.errors import SetupError
from fera_dist.store import ArtifactKey, CorruptArtifactError, Store, compute_digest

KEY = ArtifactKey.from_inputs("volumes", "clip", 0)
PIXELS = np.random.default_rng(0).integers(0, 256, (150, 128, 128), np.uint8)  # three chunks


@pytest.fixture
def store(empty_store):
    empty_store.write(KEY, PIXELS, {"frame": [1, 2]})
    return empty_store


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def truncate_file(path):
    path.write_bytes(b"")


def test_write_is_readable_by_unpickled_store_and_by_zarr(store):
    store = pickle.loads(pickle.dumps(store))
    absent_key = ArtifactKey.from_inputs("volumes", "clip", 1)
    assert store.read_metadata([KEY, absent_key]) == [{"frame": [1, 2]}, None]
    np.testing.assert_array_equal(store.open(KEY)[40:110], PIXELS[40:110])
    np.testing.assert_array_equal(zarr.open_group(store.location, mode="r")[str(KEY)], PIXELS)


@pytest.mark.parametrize("row_count", [0, 3])
def test_write_zeros_or_empty_array_reads_back(store, row_count):
    store.write(KEY, np.zeros((row_count, 4, 4), np.uint8))
    np.testing.assert_array_equal(store.read(KEY), np.zeros((row_count, 4, 4)))


def test_write_archive_named_arrays_read_back(store):
    key = ArtifactKey.from_inputs("fits", 1)
    store.write_archive(key, {"a": np.arange(3), "b": np.eye(2)}, {"C": 1.5})
    arrays, metadata = store.read_archive(key)
    values = {name: array.tolist() for name, array in arrays.items()}
    assert values == {"a": [0, 1, 2], "b": [[1, 0], [0, 1]]}
    assert metadata == {"C": 1.5}


@pytest.mark.parametrize("corrupt_file", [flip_bit, Path.unlink, truncate_file])
@pytest.mark.parametrize("file_name", ["c.1.0.0", "zarr.json"])
def test_read_corrupt_file_raises_picklable_error(store, file_name, corrupt_file):
    corrupt_file(Path(store.location, str(KEY), file_name))
    with pytest.raises(CorruptArtifactError) as error:
        store.read(KEY)
    unpickled_error: CorruptArtifactError = pickle.loads(pickle.dumps(error.value))
    assert unpickled_error.key == KEY


@pytest.mark.parametrize("rows", [slice(None), slice(120, 130)])
def test_getitem_missing_chunk_raises_only_for_its_rows(store, rows):
    Path(store.location, str(KEY), "c.2.0.0").unlink()
    np.testing.assert_array_equal(store.open(KEY)[:100], PIXELS[:100])
    with pytest.raises(CorruptArtifactError) as error:
        store.open(KEY)[rows]
    assert error.value.cause == f"{KEY}/c.2.0.0 is missing"


def test_run_request_timeout_raises_setup_error_with_cause(store):
    async def raise_timeout():
        raise TimeoutError(errno.ETIMEDOUT, "Connection timed out")

    with pytest.raises(SetupError, match="Connection timed out"):
        store.run_request(raise_timeout())


def test_prepare_directory_with_other_files_raises(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(SetupError, match="not a fera store"):
        Store(tmp_path).prepare()
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_prepare_newer_format_raises(store):
    zarr.open_group(store.location).attrs["fera_dist_format"] = 99
    with pytest.raises(SetupError, match="format 99"):
        store.prepare()


def test_compute_digest_different_inputs_give_different_digests():
    values = [np.zeros(2), np.zeros(2, "f4"), np.zeros((1, 2)), np.ones(2), [0, 0], "0", 0, KEY]
    assert len({compute_digest(value) for value in values}) == len(values)
