"""`run` on a caller's Dask client, and in a script of its own."""

import subprocess
import sys
from pathlib import Path

from distributed import Client

from fera_dist.workflows.run import run

_QUICK = {"features": ["lbp"], "targets": ["AU12"], "folds": 2}


def test_run_with_current_client_uses_it_and_leaves_it_open(
    tmp_path, generated_manifest, shared_store
):
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, **local) as client:
        experiment = _QUICK | {"rows": 77, "train": {"a": generated_manifest}}
        results = run(experiment, tmp_path, store=shared_store, progress=False)
        (process,) = client.run(lambda dask_worker: dask_worker.state.executed_count).values()
        assert process >= results.stages.set_index("stage")["tasks"]["Training machines"] > 0


def test_run_in_script_needs_no_main_guard_and_cleans_up(
    tmp_path, generated_manifest, shared_store
):
    experiment = _QUICK | {"train": {"a": str(generated_manifest)}}
    (tmp_path / "script.py").write_text(
        "import fera_dist\n"
        f"results = fera_dist.run({experiment!r}, store={str(shared_store)!r}, workers=2)\n"
        "print(results.model.is_dir(), results.folder)\n"
    )
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert process.returncode == 0, process.stderr
    (line,) = process.stdout.splitlines()
    model_exists, directory = line.split(" ", 1)
    assert model_exists == "True"
    assert not Path(directory).exists()
