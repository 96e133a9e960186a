from uuid import uuid4

import pytest

from fera_dist.store import Store
from tests.support.sample_store import create_sample_store


@pytest.fixture
def empty_store(tmp_path):
    store = Store(tmp_path / "store")
    store.prepare()
    return store


@pytest.fixture(params=["directory", "object_storage"])
def sample_store(request, tmp_path):
    """The result of `create_sample_store`, in a directory or at an fsspec URL."""
    if request.param == "directory":
        return create_sample_store(tmp_path / "store")
    return create_sample_store(f"memory://{uuid4().hex}")
