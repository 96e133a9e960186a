"""Describing, verifying and pruning a store."""

import time

import numpy as np
import pytest

from fera_dist.cli.store_reports import describe_store, prune_store, verify_store
from fera_dist.errors import InputError
from fera_dist.store.files import StoreFiles
from fera_dist.store.leases import Lease, list_jobs
from fera_dist.store.maintenance import prune_artifacts, take_inventory
from tests.support.sample_store import (
    FIRST_KEY,
    KEYS,
    LAST_KEY,
    PIXELS,
    UNFINISHED_KEY,
    create_sample_store,
    get_artifact_states,
)

SECONDS_PER_DAY = 86400


def is_store_valid(store):
    _, is_valid = verify_store(store.location, progress=False)
    return is_valid


def record_finished_job(store, keys):
    lease = Lease(store)
    with lease.hold():
        lease.claim(keys)


def test_verify_store_deleted_chunk_is_corrupt_until_rebuilt_or_pruned(sample_store):
    assert is_store_valid(sample_store)
    for key in (FIRST_KEY, LAST_KEY):
        StoreFiles(sample_store).delete_files(str(key), ["c.1.0.0"])
    for _ in range(2):
        report, is_valid = verify_store(sample_store.location, progress=False)
        assert not is_valid
        assert f"{LAST_KEY}/c.1.0.0 is missing" in report
        assert "2 corrupt" in report
    assert sample_store.read_metadata(KEYS) == [None] * 3
    sample_store.write(FIRST_KEY, PIXELS)
    expected_states = {FIRST_KEY: "finished", UNFINISHED_KEY: "unfinished", LAST_KEY: "corrupt"}
    assert get_artifact_states(sample_store) == expected_states
    assert "Removed corrupt volumes: 1 part" in prune_store(sample_store.location)
    assert get_artifact_states(sample_store) == {FIRST_KEY: "finished"}
    assert is_store_valid(sample_store)


def test_verify_store_flipped_bit_in_any_file_is_detected(tmp_path):
    store = create_sample_store(tmp_path)
    store.write(UNFINISHED_KEY, PIXELS)
    rng = np.random.default_rng(0)
    for corrupt_path in sorted(path for path in tmp_path.rglob("*") if path.is_file()):
        # Verification also rewrites the zarr.json beside a corrupt chunk.
        original_contents = {
            path: path.read_bytes() for path in corrupt_path.parent.iterdir() if path.is_file()
        }
        for _ in range(3):
            data = bytearray(original_contents[corrupt_path])
            data[rng.integers(len(data))] ^= 1 << int(rng.integers(8))
            corrupt_path.write_bytes(data)
            assert not is_store_valid(store), corrupt_path
            for path, content in original_contents.items():
                path.write_bytes(content)
    assert is_store_valid(store)


def test_prune_artifacts_foreign_files_are_kept(sample_store):
    files = StoreFiles(sample_store)
    foreign_paths = [
        "notes.txt",
        "volumes/mine/c.0",
        f"{UNFINISHED_KEY}/notes.txt",
        f"{FIRST_KEY}/deep/c.0",
    ]
    user_paths = [*foreign_paths, ".jobs/notes.txt"]
    for path in user_paths:
        files.write(path, "user data")
    assert sorted(take_inventory(sample_store).foreign_paths) == sorted(foreign_paths)
    assert "notes.txt" in describe_store(sample_store.location)
    prune_artifacts(sample_store, unused_seconds=0)
    assert not get_artifact_states(sample_store)
    assert {files.read(path) for path in user_paths} == {"user data"}
    sample_store.prepare()


def test_prune_store_dry_run_reports_same_and_removes_nothing(sample_store):
    original_states = get_artifact_states(sample_store)
    report = prune_store(sample_store.location, unused_days=0, dry_run=True)
    assert get_artifact_states(sample_store) == original_states
    expected_report = report.replace("Would remove", "Removed")
    assert prune_store(sample_store.location, unused_days=0) == expected_report


def test_prune_artifacts_age_counts_from_last_use(sample_store, monkeypatch):
    earlier_time = time.time() - 10 * SECONDS_PER_DAY
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: earlier_time)
        record_finished_job(sample_store, [FIRST_KEY, LAST_KEY])
    record_finished_job(sample_store, [FIRST_KEY])
    result = prune_artifacts(sample_store, 11 * SECONDS_PER_DAY)
    assert list(result.removed_by_reason) == ["unfinished"]
    result = prune_artifacts(sample_store, 9 * SECONDS_PER_DAY)
    assert [artifact.key for artifact in result.removed_by_reason["unused"]] == [LAST_KEY]
    assert len(list_jobs(StoreFiles(sample_store))) == 1, (
        "the older job's record is no longer needed"
    )


def test_prune_artifacts_claims_of_running_job_are_kept(sample_store):
    lease = Lease(sample_store)
    with lease.hold():
        lease.claim([FIRST_KEY, UNFINISHED_KEY])
        assert take_inventory(sample_store).running_job_count == 1
        assert prune_artifacts(sample_store, unused_seconds=0).in_use_count == 1
        assert get_artifact_states(sample_store).keys() == {FIRST_KEY, UNFINISHED_KEY}
    assert take_inventory(sample_store).running_job_count == 0
    assert prune_artifacts(sample_store, unused_seconds=0).in_use_count == 0
    assert not get_artifact_states(sample_store)


@pytest.mark.parametrize("command", [describe_store, verify_store, prune_store])
def test_store_commands_other_location_raise_and_write_nothing(tmp_path, command):
    (tmp_path / "zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')
    for location in (tmp_path, tmp_path / "absent", tmp_path / "zarr.json"):
        with pytest.raises(InputError, match="not a fera store"):
            command(location)
    assert [path.name for path in tmp_path.iterdir()] == ["zarr.json"]
