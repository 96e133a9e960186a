import gc

import pandas as pd

from fera_dist.model.serialization import Model
from fera_dist.workflows.run import run

_QUICK = {"features": ["lbp"], "targets": ["AU12"], "folds": 2}


def test_run_with_data_frame_equals_manifest_file(
    tmp_path, generated_manifest, shared_store, monkeypatch
):
    file = tmp_path / "experiment.toml"
    file.write_text(
        f"features = ['lbp']\ntargets = ['AU12']\nfolds = 2\n[train]\na = '{generated_manifest}'"
    )
    options = {"store": shared_store, "progress": False}
    from_file = run(file, str(tmp_path / "out"), **options)
    monkeypatch.chdir(generated_manifest.parent)
    from_frame = run(_QUICK | {"train": {"a": pd.read_csv(generated_manifest)}}, **options)
    pd.testing.assert_frame_equal(from_frame.predictions, from_file.predictions)

    model = from_frame.model
    del from_frame
    gc.collect()
    assert Model.load(model).metadata.targets == ("AU12",)
