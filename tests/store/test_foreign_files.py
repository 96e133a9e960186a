"""A store never replaces or deletes a file that it did not write."""

from pathlib import Path

import numpy as np
import pytest

from fera_dist.errors import SetupError
from fera_dist.store import ArtifactKey, Store
from fera_dist.store.maintenance import prune_artifacts

KEY = ArtifactKey.from_inputs("volumes", 0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("features/zarr.json", '{"zarr_format": 3, "node_type": "array"}'),
        (f"features/{'a' * 32}/zarr.json", '{"zarr_format": 3, "node_type": "array"}'),
        ("tracks/notes.txt", "notes"),
        ("zarr.json", "not JSON"),
        ("zarr.json", "[1]"),
    ],
)
def test_prepare_foreign_file_with_store_name_raises_and_writes_nothing(tmp_path, name, content):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    with pytest.raises(SetupError, match="not a fera store"):
        Store(tmp_path).prepare()
    assert list(filter(Path.is_file, tmp_path.rglob("*"))) == [path]
    assert path.read_text() == content


def test_prepare_corrupt_root_document_keeps_artifacts(tmp_path):
    store = Store(tmp_path)
    store.prepare()
    store.write(KEY, np.ones((1, 2, 2), np.uint8), {"frames": 1})
    (tmp_path / "zarr.json").write_text("{")
    store.prepare()
    assert store.read_metadata([KEY]) == [{"frames": 1}]


def test_prune_artifacts_backups_and_symlinks_are_kept(empty_store, tmp_path):
    empty_store.write(KEY, np.ones((1, 2, 2), np.uint8))
    artifact_directory = Path(empty_store.location, str(KEY))
    linked_directory = tmp_path / "linked"
    linked_directory.mkdir()
    (artifact_directory.parent / ("a" * 32)).symlink_to(linked_directory)
    paths = [artifact_directory / name for name in ("c.0.0.0.1", "zarr.json.bak", "notes.partial")]
    paths += [linked_directory / name for name in ("zarr.json", "c.0.0.0")]
    for path in paths:
        path.write_text("user data")
    prune_artifacts(empty_store, unused_seconds=0)
    assert not (artifact_directory / "c.0.0.0").exists()
    assert {path.read_text() for path in paths} == {"user data"}
