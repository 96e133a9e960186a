"""Writing and loading the certificates of a cluster."""

import ssl

import pytest

from fera_dist.cluster.backends import certificates
from fera_dist.cluster.backends.certificates import load_security, write_certificates
from fera_dist.errors import InputError, SetupError


def test_write_certificates_new_directory_is_private_mutual_and_never_replaced(tmp_path):
    directory = tmp_path / "keys"
    write_certificates(directory)
    original_contents = {file: file.read_bytes() for file in directory.iterdir()}
    assert {file.stem for file in directory.glob("*.key")} == {"scheduler", "worker", "client"}
    assert not any(path.stat().st_mode & 0o077 for path in (directory, *original_contents))
    listen_arguments = load_security(directory).get_listen_args("scheduler")
    assert listen_arguments["require_encryption"]
    assert listen_arguments["ssl_context"].verify_mode == ssl.CERT_REQUIRED
    with pytest.raises(InputError, match="exists"):
        write_certificates(directory)
    assert original_contents == {file: file.read_bytes() for file in directory.iterdir()}
    (directory / "client.key").chmod(0o644)
    with pytest.raises(SetupError, match="chmod 600"):
        load_security(directory)
    (directory / "worker.pem").write_text("corrupt")
    with pytest.raises(SetupError, match=r"worker\.pem"):
        load_security(directory, ("worker",))


@pytest.mark.parametrize("name", ["keys", "keys/ca.pem", "keys/.gitignore", "keys/old/notes.txt"])
@pytest.mark.parametrize("is_created_concurrently", [False, True])
def test_write_certificates_user_file_is_preserved(
    tmp_path, monkeypatch, name, is_created_concurrently
):
    path = tmp_path / name

    def write_user_file():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("user data")
        return [("ca.pem", b"certificate")]

    if is_created_concurrently:
        monkeypatch.setattr(certificates, "_generate_pem_files", write_user_file)
    else:
        write_user_file()
    with pytest.raises((InputError, SetupError), match="keys"):
        write_certificates(tmp_path / "keys")
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]
    assert path.read_text() == "user data"
