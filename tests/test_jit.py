"""The disk cache of compiled code, which depends on a private interface of numba."""

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from fera_dist._jit import jit


def add_one(value):
    return value + 1


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_jit_lost_index_does_not_overwrite_other_signature(cache_directory):
    assert jit(add_one)(1) == 2
    (index_path,) = cache_directory.rglob("*.nbi")
    integer_index = index_path.read_bytes()
    # A concurrent process sees no index, and the first process's index is written last.
    index_path.unlink()
    assert jit(add_one)(1j) == 1 + 1j
    index_path.write_bytes(integer_index)
    assert len(list(cache_directory.rglob("*.nbc"))) == 2
    dispatcher = jit(add_one)
    assert dispatcher(1) == 2
    assert sum(dispatcher.stats.cache_hits.values()) == 1


@pytest.mark.parametrize("method", ["_data_name", "_save_data", "_load_index", "_save_index"])
def test_jit_renamed_cache_method_compiles_without_cache(cache_directory, monkeypatch, method):
    monkeypatch.delattr(IndexDataCacheFile, method)
    with pytest.warns(RuntimeWarning, match="cache interface of numba"):
        dispatcher = jit(add_one)
    assert dispatcher(1) == 2
    assert not list(cache_directory.rglob("*.nb?"))
