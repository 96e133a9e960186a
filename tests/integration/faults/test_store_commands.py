"""``fera store`` on a store with a corrupt artifact."""

from functools import partial

from tests.support.sample_store import FIRST_KEY, LAST_KEY, create_sample_store


def test_store_commands_deleted_chunk_report_and_prune_it(tmp_path, run_fera):
    run_store_command = partial(run_fera, "store", cwd=tmp_path)
    create_sample_store(tmp_path)
    (tmp_path / str(FIRST_KEY) / "c.0.0.0").unlink()
    process = run_store_command("verify", ".")
    assert process.returncode == 1
    assert f"Corrupt: {FIRST_KEY}" in process.stdout
    assert "(corrupt)" in run_store_command("info", ".").stdout
    assert run_store_command("prune", ".", "--unused-for", "-1").returncode == 1
    assert run_store_command("prune", ".").returncode == 0
    assert run_store_command("verify", ".").returncode == 0
    assert [path.name for path in tmp_path.glob("volumes/*/")] == [LAST_KEY.digest]
