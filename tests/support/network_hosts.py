"""Test hosts, each in its own network, mount and PID namespace, and a network between them."""

import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.command_runner import CommandRunner, require_program

_NAMESPACE_OPTIONS = ["--net", "--mount", "--uts", "--pid"]
_CONNECT_WITHOUT_CERTIFICATE_SCRIPT = """
import socket, ssl, sys
context = ssl.create_default_context(cafile=sys.argv[3])
context.check_hostname = False
context.verify_flags &= ~ssl.VERIFY_X509_STRICT
# In TLS 1.3, the client completes its handshake before the server has verified it.
with context.wrap_socket(socket.create_connection(tuple(sys.argv[1:3]), 60)) as connection:
    try:
        print(not connection.recv(1))  # Dask sends the first message to a client that it accepts
    except (ssl.SSLError, ConnectionResetError):
        print(True)
"""
_LIST_HTTP_ROUTES_SCRIPT = """
import http.client, json, sys
sitemaps = []
for address in sys.argv[1:]:
    connection = http.client.HTTPConnection(address, timeout=60)
    try:
        connection.request("GET", "/sitemap.json")
        sitemaps.append(json.load(connection.getresponse())["paths"])
    except (OSError, http.client.HTTPException):  # a TLS port
        pass
assert sitemaps
print(*{path for paths in sitemaps for path in paths} - {"/sitemap.json"})
"""


class IsolatedHost(CommandRunner):
    """Runs commands with their own loopback, /run and host name, and no external network."""

    def __enter__(self):
        unshare = [require_program("unshare"), *_NAMESPACE_OPTIONS, "--kill-child", "--mount-proc"]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            pytest.skip("creating namespaces needs root")
        init_commands = [
            f"{require_program('ip')} link set lo up",
            "mount -t tmpfs none /run",
            "hostname localhost",
            "echo up",
            "cat",  # exits when its input closes, and so even if the tests are killed
        ]
        init_process = subprocess.Popen(
            [*unshare, "sh", "-c", " && ".join(init_commands)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.exit_stack.enter_context(init_process)
        assert init_process.stdout.readline() == b"up\n"
        self.pid = psutil.Process(init_process.pid).children()[0].pid
        self.command_prefix = [
            "nsenter",
            f"--target={self.pid}",
            *_NAMESPACE_OPTIONS,
            f"--wd={self.directory}",
        ]
        return self

    def send_sigint(self, process):
        """Send SIGINT to the command of `process`, which is a child of nsenter."""
        psutil.Process(process.pid).children()[0].send_signal(signal.SIGINT)

    def get_listening_addresses(self):
        """Return the IP:PORT of each listening TCP socket."""
        output = self.run_command("ss", "--listening", "--tcp", "--numeric", "--no-header").stdout
        return [line.split()[3] for line in output.splitlines()]

    def get_external_ports(self):
        """Return the listening ports that are not bound to loopback."""
        return {
            address.rpartition(":")[2]
            for address in self.get_listening_addresses()
            if not address.startswith("127.")
        }

    def get_http_routes(self):
        """Return the paths that the HTTP servers of this host's Python processes serve."""
        lines = self.run_command("ss", "-Htlnp").stdout.splitlines()
        addresses = [line.split()[3] for line in lines if not re.search('"(sshd|slurm)', line)]
        addresses = [address for address in addresses if address.startswith("127.")]
        result = self.run_command(sys.executable, "-c", _LIST_HTTP_ROUTES_SCRIPT, *addresses)
        return result.stdout.split()

    def is_certificate_required(self, host_name, port, ca_path):
        """Return whether `port` of `host_name` uses TLS and rejects an anonymous client."""
        command = [sys.executable, "-c", _CONNECT_WITHOUT_CERTIFICATE_SCRIPT]
        return self.run_command(*command, host_name, port, ca_path).stdout == "True\n"

    def get_command_lines(self):
        """Return the command line of every running process on this host."""
        pid_namespace = Path(f"/proc/{self.pid}/ns/pid").readlink()
        command_lines = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == pid_namespace:
                    command_lines.append(shlex.join(process.cmdline()))
        return command_lines


@contextmanager
def create_network(directory, host_names):
    """Yield an `IsolatedHost` in `directory` for each of `host_names`, by name, on one bridge."""
    address_by_name = {name: f"10.213.0.{index}" for index, name in enumerate(host_names, 1)}
    hosts_table = "".join(f"{address} {name}\n" for name, address in address_by_name.items())
    (directory / "hosts").write_text(f"127.0.0.1 localhost\n{hosts_table}")
    with ExitStack() as stack:
        switch = stack.enter_context(IsolatedHost(directory))
        switch.run_command("ip", "link", "add", "switch", "up", "type", "bridge")
        hosts = {name: stack.enter_context(IsolatedHost(directory)) for name in host_names}
        for name, host in hosts.items():
            host.address = address_by_name[name]
            switch_end = ["name", name, "netns", switch.pid]
            host_end = ["type", "veth", "peer", "eth0", "netns", host.pid]
            CommandRunner(directory).run_command("ip", "link", "add", *switch_end, *host_end)
            switch.run_command("ip", "link", "set", "dev", name, "master", "switch", "up")
            host.run_command("ip", "address", "add", f"{host.address}/24", "dev", "eth0")
            host.run_command("ip", "link", "set", "eth0", "up")
            host.run_command("mount", "--bind", directory / "hosts", "/etc/hosts")
            host.run_command("hostname", name)
        yield hosts
