"""The checks that precede starting or joining a cluster."""

import pytest

from fera_dist.cluster.backends.lifecycle import open_shared_cluster
from fera_dist.cluster.backends.optional_imports import import_optional
from fera_dist.cluster.backends.slurm_jobs import get_cluster_options
from fera_dist.cluster.connection import ClusterOptions
from fera_dist.errors import InputError, SetupError


def test_cluster_options_password_in_address_raises_without_quoting_it():
    with pytest.raises(InputError, match="no user or password") as error:
        ClusterOptions(scheduler="tcp://me:hunter2@127.0.0.1:8786")
    assert "hunter2" not in str(error.value)


def test_import_optional_missing_library_names_install_command():
    with pytest.raises(SetupError, match="pip install no-such-library"):
        import_optional("no_such_library", "This")


def test_open_shared_cluster_foreign_address_file_is_preserved(tmp_path):
    (tmp_path / "cluster.toml").write_text('kind = "slurm"')
    address_path = tmp_path / "cluster.toml.address"
    address_path.write_text("user data")
    with (
        pytest.raises(InputError, match="rename it"),
        open_shared_cluster(tmp_path / "cluster.toml", print),
    ):
        pass
    assert address_path.read_text() == "user data"


@pytest.mark.parametrize("directive", ["--clusters=gpu", "--cluster gpu", "-Mgpu", "-M 'gpu'"])
def test_get_cluster_options_directive_names_cluster(directive):
    assert get_cluster_options(["--job-name=a-Mb", directive]) == ["--clusters=gpu"]
    assert get_cluster_options(["--job-name=a-Mb", "--cluster-constraint=gpu"]) == []
    with pytest.raises(InputError, match="name one cluster"):
        get_cluster_options([directive.replace("gpu", "cpu,gpu")])
