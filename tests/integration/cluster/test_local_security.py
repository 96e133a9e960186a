"""The default local cluster accepts only its owner."""

import http.client
import json
import os
import socket
import ssl
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from fera_dist.cluster.backends.certificates import create_temporary_security
from fera_dist.cluster.connection import ClusterOptions, connect_cluster
from tests.support.command_runner import get_process_listeners, wait_until


def get_sitemap(port):
    """Return the paths that `port` serves over HTTP, or None if it is not an HTTP server."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("GET", "/sitemap.json")
            return json.load(connection.getresponse())["paths"]
        except ConnectionError, http.client.HTTPException:
            return None


def is_connection_accepted(port, context):
    """Return whether Dask responds on a connection to `port` that uses the SSL `context`."""
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    try:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 60)) as connection:
            return bool(connection.recv(1))
    except ssl.SSLError, ConnectionError:
        return False


def get_client_context(security):
    return security.get_connection_args("client")["ssl_context"]


@pytest.mark.parametrize("processes", [False, True])
def test_connect_cluster_local_accepts_only_own_key(processes):
    existing_ports = {address.port for address in get_process_listeners(os.getpid())}
    with connect_cluster(ClusterOptions(workers=1, processes=processes)) as client:
        if processes:  # a restarted worker must have the same settings
            original_workers = client.nthreads().keys()
            client.restart_workers(list(original_workers))
            wait_until(lambda: client.nthreads().keys() - original_workers, "the new worker")
        ports = {address.port for address in get_process_listeners(os.getpid())} - existing_ports
        sitemaps = {port: get_sitemap(port) for port in ports}
        tls_ports = [port for port, paths in sitemaps.items() if paths is None]
        assert len(tls_ports) == (3 if processes else 2)  # scheduler, worker and nanny
        assert len(ports) - len(tls_ports) == 2
        assert {path for paths in sitemaps.values() for path in paths or ()} <= {"/sitemap.json"}
        for port in tls_ports:
            assert is_connection_accepted(port, get_client_context(client.security))
            assert not is_connection_accepted(port, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            assert not is_connection_accepted(port, get_client_context(create_temporary_security()))
        assert client.submit(abs, -1).result() == 1


def test_connect_cluster_local_uses_private_directory_without_keys(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    original_path = list(sys.path)
    with connect_cluster(ClusterOptions(workers=1)):
        (scratch_directory,) = tmp_path.iterdir()
        assert stat.S_IMODE(scratch_directory.stat().st_mode) == 0o700
        assert sys.path == original_path
        files = filter(Path.is_file, tmp_path.rglob("*"))
        assert not any(b"PRIVATE S3_ACCESS_KEY" in file.read_bytes() for file in files)
    assert not list(tmp_path.iterdir())


def create_socket_pair(security):
    client_socket, server_socket = socket.socketpair()
    server_context = security.get_listen_args("scheduler")["ssl_context"]
    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(server_context.wrap_socket, server_socket, server_side=True)
        return get_client_context(security).wrap_socket(client_socket), server.result()


def test_isolated_socket_broken_pipe_leaves_other_connection_usable():
    security = create_temporary_security()
    with ExitStack() as stack:
        broken_socket, closed_peer = map(stack.enter_context, create_socket_pair(security))
        _, healthy_socket = map(stack.enter_context, create_socket_pair(security))
        closed_peer.close()
        with pytest.raises(BrokenPipeError):
            broken_socket.send(b"message")
        healthy_socket.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy_socket.recv(1)
