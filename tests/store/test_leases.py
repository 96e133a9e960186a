"""Heartbeats, the pruning lock, and deciding whether a job is running."""

import json
import subprocess
import sys
import threading
import time

from fera_dist.store import leases
from fera_dist.store.files import StoreFiles
from fera_dist.store.leases import Lease, hold_pruning_lock, list_jobs
from fera_dist.store.maintenance import prune_artifacts, take_inventory
from tests.support.sample_store import FIRST_KEY, UNFINISHED_KEY, create_sample_store


def test_claim_during_pruning_waits(sample_store):
    claim_thread = threading.Thread(target=Lease(sample_store).claim, args=[[FIRST_KEY]])
    with hold_pruning_lock(StoreFiles(sample_store)):
        claim_thread.start()
        claim_thread.join(0.3)
        assert claim_thread.is_alive()
    claim_thread.join()


def test_list_jobs_checks_process_on_this_host_and_heartbeat_on_others(tmp_path):
    store = create_sample_store(tmp_path)
    lease = Lease(store)
    with lease.hold():
        lease.claim([UNFINISHED_KEY])
    (lease_path,) = tmp_path.glob(".jobs/*/lease.json")
    heartbeat = json.loads(lease_path.read_text()) | {"ended": False}
    with subprocess.Popen([sys.executable, "-c", ""]) as exited_process:
        pass
    expired_time = time.time() - 2 * leases.LEASE_TIMEOUT_SECONDS
    for changed_fields, expected_count in [
        ({}, 1),
        ({"pid": exited_process.pid}, 0),
        ({"machine": "another", "pid": exited_process.pid}, 1),
        ({"machine": "another", "time": expired_time}, 0),
    ]:
        lease_path.write_text(json.dumps(heartbeat | changed_fields))
        assert take_inventory(store).running_job_count == expected_count
        assert prune_artifacts(store, dry_run=True).in_use_count == expected_count


def test_hold_writes_heartbeats_periodically(sample_store, monkeypatch):
    monkeypatch.setattr(leases, "HEARTBEAT_INTERVAL_SECONDS", 0.01)
    files = StoreFiles(sample_store)
    with Lease(sample_store).hold():
        (job,) = list_jobs(files)
        lease_path = f"{job.directory}/lease.json"
        first_time = files.read(lease_path)["time"]
        deadline = time.monotonic() + 30
        while files.read(lease_path)["time"] <= first_time:
            assert time.monotonic() < deadline, "no further heartbeat was written"
            time.sleep(0.01)
