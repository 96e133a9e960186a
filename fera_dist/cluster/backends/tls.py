"""TLS sockets whose write errors do not affect the other connections of their thread.

A failed write leaves its error in OpenSSL's per-thread queue, and Python then raises it for reads
on healthy sockets (python/cpython#148594). Dask serves all connections from one thread, so one
closed peer would disconnect every worker and client.
"""

import ssl
from contextlib import suppress
from typing import Any

from distributed import Security


class IsolatedSocket(ssl.SSLSocket):
    """An ``SSLSocket`` that clears OpenSSL's error queue after a system error."""

    def send(self, *args: Any, **kwargs: Any) -> int:
        try:
            return super().send(*args, **kwargs)
        except OSError as error:
            _clear_error_queue(error)
            raise

    def read(self, *args: Any, **kwargs: Any) -> bytes:
        try:
            return super().read(*args, **kwargs)
        except OSError as error:
            _clear_error_queue(error)
            raise

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError as error:
            _clear_error_queue(error)
            raise


def _clear_error_queue(error: OSError) -> None:
    # `ssl` does not expose ERR_clear_error, but calls it whenever it raises an SSLError.
    if not isinstance(error, ssl.SSLError):
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("no-such-cipher")


class IsolatedSecurity(Security):
    """Dask's ``Security``, with an `IsolatedSocket` for each connection."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _set_socket_class(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _set_socket_class(super().get_listen_args(role))


def _set_socket_class(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = IsolatedSocket
    return arguments


def dask_setup(server: object) -> None:
    """Use `IsolatedSocket` in a ``dask scheduler`` or ``dask worker`` that preloads this module."""
    ssl.SSLContext.sslsocket_class = IsolatedSocket
