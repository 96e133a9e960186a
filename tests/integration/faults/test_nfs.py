"""A whole run on a store whose failed lookups are cached, by the driver and by the workers."""

from tests.support.nfs_model import NfsClient


def test_run_cached_failed_lookups_rebuilds_nothing(
    workspace, expected_predictions, monkeypatch, capsys
):
    nfs_client = NfsClient(workspace.store_directory, monkeypatch)
    workspace.run_experiment(workers=2, progress=True)
    assert nfs_client.opened_directories
    assert "Rebuilding" not in capsys.readouterr().err
    assert workspace.read_predictions() == expected_predictions
