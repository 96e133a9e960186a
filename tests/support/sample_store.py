"""A small store with two finished artifacts and an unfinished one."""

import numpy as np

from fera_dist.store import ArtifactKey, Store
from fera_dist.store.maintenance import take_inventory

PIXELS = np.random.default_rng(0).integers(0, 256, (100, 128, 128), np.uint8)  # two chunks
KEYS = [ArtifactKey.from_inputs("volumes", index) for index in range(3)]
FIRST_KEY, UNFINISHED_KEY, LAST_KEY = KEYS


def create_sample_store(location):
    """Return a new store at `location`, with `PIXELS` under each of `KEYS`."""
    store = Store(location)
    store.prepare()
    for key in KEYS:
        store.write(key, PIXELS, {"frames": 100})
    store.discard(UNFINISHED_KEY)
    return store


def get_artifact_states(store):
    return {artifact.key: artifact.state for artifact in take_inventory(store).artifacts}
