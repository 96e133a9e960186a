"""Keeping a cluster running, so that several commands can share it."""

import time
from pathlib import Path
from typing import NoReturn

from fera_dist.cluster.backends.client import NoteCallback, count_workers
from fera_dist.cluster.backends.lifecycle import open_shared_cluster

_POLL_INTERVAL_SECONDS = 2


def serve_cluster(path: Path, show_note: NoteCallback) -> NoReturn:
    """Run the cluster in the file `path` until interrupted, and show each new worker count."""
    with open_shared_cluster(path, show_note) as client:
        show_note(
            f"The cluster is running at {client.scheduler.address}. Give commands "
            f"--cluster {path} to use it, and press Ctrl-C here to stop it."
        )
        previous_count = None
        while True:
            worker_count = count_workers(client)
            if worker_count != previous_count:
                show_note(f"Workers: {worker_count}")
            previous_count = worker_count
            time.sleep(_POLL_INTERVAL_SECONDS)
