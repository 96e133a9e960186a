"""The order, keys and failure handling of `dispatch_calls`."""

import time
from functools import partial

import pytest
from dask.utils import key_split
from distributed import get_worker

from fera_dist.cluster.connection import ClusterOptions, connect_cluster
from fera_dist.errors import SetupError
from fera_dist.execution.dispatch import dispatch_calls


@pytest.fixture
def client():
    with connect_cluster(ClusterOptions(workers=1)) as client:
        yield client


def test_dispatch_calls_several_messages_start_in_index_order(client):
    calls = enumerate([time.perf_counter] * 300)
    results = dict(dispatch_calls(client, "Testing", calls))
    start_order = sorted(results, key=lambda index: results[index].value)
    assert sorted(start_order) == list(range(300))
    assert max(abs(index - rank) for rank, index in enumerate(start_order)) <= 2


def test_dispatch_calls_dask_key_names_stage(client):
    calls = [(0, lambda: get_worker().get_current_task())]
    ((_, result),) = dispatch_calls(client, "Tracking faces", calls)
    assert key_split(result.value) == "tracking_faces"


def test_dispatch_calls_closed_local_workers_raise_setup_error(client):
    (worker,) = client.cluster.workers.values()
    client.cluster.sync(worker.close)
    with pytest.raises(SetupError, match="local workers died"):
        list(dispatch_calls(client, "Testing", [(0, partial(abs, -1))]))
