"""Certificates for mutual TLS. Any key in a directory allows running code on its cluster."""

import os
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from shutil import rmtree
from uuid import uuid4

from distributed import Security

from fera_dist.cluster.backends.tls import IsolatedSecurity
from fera_dist.errors import InputError, SetupError

ROLES = ("scheduler", "worker", "client")
VALIDITY_DAYS = 730


def get_tls_file_names(role: str) -> tuple[str, str, str]:
    """Return the file names of the CA certificate, and of the certificate and key of `role`."""
    return "ca.pem", f"{role}.pem", f"{role}.key"


def write_certificates(directory: Path) -> None:
    """Write ``ca.pem`` and each role's ``.pem`` and ``.key`` to the new, private `directory`.

    The CA's key is never written, so no further certificate can be issued.
    """
    try:
        if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
            raise InputError(
                f"{directory} exists, and a cluster may be using it; remove it or name another "
                "directory."
            )
        directory.parent.mkdir(parents=True, exist_ok=True)
        # The rename is atomic: no reader sees a partial set, and one concurrent writer succeeds.
        # `tempfile` would return an absolute path, which can be on another mount than `directory`.
        temporary_directory = directory.parent / f".certs-{uuid4().hex}"
        temporary_directory.mkdir(0o700)
        try:
            for name, content in (*_generate_pem_files(), (".gitignore", b"*\n")):
                (temporary_directory / name).touch(0o600)
                (temporary_directory / name).write_bytes(content)
            temporary_directory.replace(directory)  # fails unless `directory` is absent or empty
        finally:
            rmtree(temporary_directory, ignore_errors=True)
    except OSError as error:
        raise SetupError(f"Cannot write certificates to {directory}: {error.strerror}.") from None


def create_temporary_security() -> Security:
    """Return mutual TLS settings with new keys that are held in memory.

    ``Security.temporary`` generates an RSA key, which is slower to generate and to load.
    """
    pem_by_name = {name: content.decode() for name, content in _generate_pem_files()}
    settings = {"tls_ca_file": pem_by_name["ca.pem"]}
    for role in ROLES:
        settings[f"tls_{role}_cert"] = pem_by_name[f"{role}.pem"]
        settings[f"tls_{role}_key"] = pem_by_name[f"{role}.key"]
    # The user's Dask configuration may restrict ciphers and versions for another cluster.
    return IsolatedSecurity(
        require_encryption=True, tls_ciphers=None, tls_max_version=None, **settings
    )


def _generate_pem_files() -> Iterator[tuple[str, bytes]]:
    """Yield (file name, content) for a new CA certificate, and each role's certificate and key."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key_by_role = {role: ec.generate_private_key(ec.SECP256R1()) for role in ("ca", *ROLES)}
    now = datetime.now(UTC)
    for role, key in key_by_role.items():
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN=fera {role}"))
            .issuer_name(x509.Name.from_rfc4514_string("CN=fera ca"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))  # allows for clock skew between hosts
            .not_valid_after(now + timedelta(days=VALIDITY_DAYS))
            .add_extension(x509.BasicConstraints(role == "ca", None), critical=True)
            .sign(key_by_role["ca"], hashes.SHA256())
        )
        yield f"{role}.pem", certificate.public_bytes(Encoding.PEM)
        if role != "ca":
            key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            yield f"{role}.key", key_pem


def load_security(directory: Path, roles: tuple[str, ...] = ROLES) -> Security:
    """Return Dask's TLS settings for `roles`, after validating their files in `directory`."""
    settings = {"tls_ca_file": str(directory / "ca.pem")}
    for role in roles:
        ca_path, certificate_path, key_path = (
            directory / name for name in get_tls_file_names(role)
        )
        try:
            key_stat = key_path.stat()
            context = ssl.create_default_context(cafile=ca_path)
            context.load_cert_chain(certificate_path, key_path, password="")
        except OSError as error:
            raise SetupError(
                f"Cannot use ca.pem, {certificate_path.name} and {key_path.name} in {directory} "
                f"({error.strerror}). Set certs to the directory that `fera cluster certs` created."
            ) from None
        # Kubernetes mounts a secret with root as its owner, and the pod reads it through its group.
        forbidden_permissions = 0o037 if key_stat.st_uid == 0 else 0o077
        if os.name == "posix" and key_stat.st_mode & forbidden_permissions:
            raise SetupError(
                f"Other users can read {key_path}, and so run code on the cluster; "
                "make it private with chmod 600."
            )
        settings[f"tls_{role}_cert"] = str(certificate_path)
        settings[f"tls_{role}_key"] = str(key_path)
    return IsolatedSecurity(require_encryption=True, **settings)
