"""Reading cluster files."""

import pytest

from fera_dist.cluster.backends.lifecycle import BACKEND_MODULES
from fera_dist.cluster.backends.settings import read_cluster_settings
from fera_dist.errors import InputError
from tests.support.command_runner import (
    DEPLOY_DIRECTORY,
)


def read_settings_text(directory, text):
    file = directory / "cluster.toml"
    file.write_bytes(text.encode())
    return read_cluster_settings(file)


@pytest.mark.parametrize("kind", ["ssh", "slurm", "kubernetes"])
def test_read_cluster_settings_example_with_optional_lines_is_valid(tmp_path, kind):
    text = (DEPLOY_DIRECTORY / kind / "cluster.toml").read_text()
    settings = read_settings_text(tmp_path, text.replace("\n# ", "\n"))
    assert BACKEND_MODULES[type(settings)] == f"fera_dist.cluster.backends.{kind}"
    assert settings.certs == tmp_path / "fera-certs"


def test_read_cluster_settings_windows_file_is_normalized(tmp_path):
    lines = [
        '\ufeffKind = " SLURM "',
        'walltime = "1-02:03:04"',
        'memory = "1.5 gb"',
        "certs = 'a\\b'",
    ]
    settings = read_settings_text(tmp_path, "\r\n".join(lines))
    assert (settings.walltime, settings.memory) == (93784, 1536 * 2**20)
    assert settings.certs == tmp_path / "a" / "b"
    assert read_settings_text(tmp_path, 'kind = "slurm"\nwalltime = 02:00:00').walltime == 7200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no kind"),
        ('kind = "slrum"', "did you mean 'slurm'"),
        ('kind = "slurm"\nwaltime = "01:00:00"', "did you mean 'walltime'"),
        ('kind = "slurm"\npartition = "short"', "did you mean 'queue'"),
        ('kind = "slurm"\nwalltime = "2:00"', "hours:minutes:seconds"),
        ('kind = "slurm"\nmemory = 4', "a unit"),
        ('kind = "slurm"\njobs = 0', "jobs is '0'"),
        ('kind = "slurm"\njobs = true', "jobs is 'True'"),
        ('kind = "slurm"\nqueue = "a; b"', "queue is 'a; b'"),
        ('kind = "ssh"', "hosts is missing"),
        ('kind = "ssh"\nhosts = []', "at least 1"),
        ('kind = "ssh"\nhosts = "a, b"', "one in each string"),
        ('kind = "ssh"\nhosts = ["me:hunter2@a"]', "USER@HOST:PORT"),
        ('kind = "ssh"\nhosts = "a"\npassword = "hunter2"', "Unknown ssh setting 'password'"),
        ('kind = "scheduler"\naddress = "tcp://a:1"', "use tls://"),
        ('kind = "scheduler"\naddress = "tls://me:hunter2@a:1"', "no user or password"),
        ("kind = ssh", "straight quotes"),
    ],
)
def test_read_cluster_settings_invalid_file_names_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as error:
        read_settings_text(tmp_path, text)
    assert "hunter2" not in str(error.value)
