"""The Kubernetes backend: a ``DaskCluster`` resource of the Dask operator, managed with kubectl.

The operator's own Python client connects to schedulers only without TLS.
"""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from shutil import which
from typing import Any

from fera_dist.cluster.backends.certificates import get_tls_file_names, load_security
from fera_dist.cluster.backends.client import NoteCallback
from fera_dist.cluster.backends.constants import (
    DEFAULT_SCHEDULER_PORT,
    LOOPBACK_HTTP_ADDRESS,
    NO_HTTP_ROUTES_ENVIRONMENT,
    TLS_PRELOAD_MODULE,
)
from fera_dist.cluster.backends.settings import KubernetesSettings
from fera_dist.cluster.backends.tunnel import open_tunnel
from fera_dist.errors import SetupError

_STARTUP_TIMEOUT_SECONDS = 900  # for scheduling the scheduler's pod and pulling its image

type Resource = dict[str, Any]


@contextmanager
def start_backend(settings: KubernetesSettings, show_note: NoteCallback) -> Iterator[str]:
    """Create the resources for `settings`, and yield a loopback address of the scheduler."""
    if not which("kubectl"):
        raise SetupError("A cluster on Kubernetes needs kubectl; install it, and put it on PATH.")
    load_security(settings.certs)  # validates the files before they are uploaded
    with ExitStack() as stack:
        for resource in (build_secret(settings), build_dask_cluster(settings)):
            # `apply` would copy the keys into an annotation, and modify another user's cluster.
            _run_kubectl(settings, ["create", "--filename", "-"], json.dumps(resource))
            kind = resource["kind"].lower()
            name = resource["metadata"]["name"]
            stack.callback(_run_kubectl, settings, ["delete", kind, name, "--ignore-not-found"])
        scheduler_name = f"{settings.name}-scheduler"
        show_note(
            f"Waiting for the Dask operator to start {scheduler_name}; see `kubectl get pods`."
        )
        _wait_for_deployment(settings, scheduler_name)
        yield stack.enter_context(open_tunnel(_get_kubectl_command(settings), scheduler_name))


def _wait_for_deployment(settings: KubernetesSettings, name: str) -> None:
    """Wait until the deployment `name` has a ready replica, or raise SetupError on timeout."""
    arguments = ["get", "deployment", name, "--ignore-not-found"]
    arguments += ["--output", "jsonpath={.status.readyReplicas}"]
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while _run_kubectl(settings, arguments).strip() != "1":
        if time.monotonic() > deadline:
            raise SetupError(
                f"{name} was not ready after {_STARTUP_TIMEOUT_SECONDS // 60} minutes. Check that "
                f"the Dask operator is running, and that the nodes can pull {settings.image}."
            )
        time.sleep(2)


def _get_kubectl_command(settings: KubernetesSettings) -> list[str]:
    return ["kubectl", "--namespace", settings.namespace] if settings.namespace else ["kubectl"]


def _run_kubectl(settings: KubernetesSettings, arguments: list[str], stdin_text: str = "") -> str:
    """Run kubectl with `arguments` in the namespace of `settings`, and return its output."""
    command = [*_get_kubectl_command(settings), *arguments]
    result = subprocess.run(
        command, input=stdin_text, capture_output=True, text=True, errors="replace"
    )
    if result.returncode == 0:
        return result.stdout
    hint = "Check kubectl's context and namespace, and that the Dask operator is installed."
    if "AlreadyExists" in result.stderr:
        hint = (
            "Set another name in the cluster file or, if nobody is using that cluster, run "
            f"`kubectl delete daskcluster/{settings.name} secret/{settings.name}-tls`."
        )
    reason = " ".join(result.stderr.split())[-400:]
    raise SetupError(f"kubectl failed ({reason}). {hint}")


def build_secret(settings: KubernetesSettings) -> Resource:
    """Return the Secret with the scheduler's and the workers' TLS files from `settings.certs`."""
    file_names = sorted({*get_tls_file_names("scheduler"), *get_tls_file_names("worker")})
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"{settings.name}-tls"},
        "stringData": {name: (settings.certs / name).read_text() for name in file_names},
    }


def build_dask_cluster(settings: KubernetesSettings) -> Resource:
    """Return the DaskCluster resource for `settings`."""
    port = {
        "name": "tcp-comm",
        "protocol": "TCP",
        "port": DEFAULT_SCHEDULER_PORT,
        "targetPort": "tcp-comm",
    }
    service = {
        "type": "ClusterIP",
        "selector": {"dask.org/cluster-name": settings.name, "dask.org/component": "scheduler"},
        "ports": [port],
    }
    return {
        "apiVersion": "kubernetes.dask.org/v1",
        "kind": "DaskCluster",
        "metadata": {"name": settings.name},
        "spec": {
            "idleTimeout": 0,  # the operator would poll the scheduler over HTTP
            "scheduler": {"spec": _build_scheduler_pod(settings), "service": service},
            "worker": {"replicas": settings.workers, "spec": _build_worker_pod(settings)},
        },
    }


def _build_scheduler_pod(settings: KubernetesSettings) -> Resource:
    arguments = ["--host", "tls://0.0.0.0", "--port", str(DEFAULT_SCHEDULER_PORT)]
    pod = _build_pod(settings, "scheduler", arguments)
    (container,) = pod["containers"]
    container["ports"] = [
        {"name": "tcp-comm", "containerPort": DEFAULT_SCHEDULER_PORT, "protocol": "TCP"}
    ]
    container["startupProbe"] = {
        "tcpSocket": {"port": "tcp-comm"},
        "periodSeconds": 2,
        "failureThreshold": 60,
    }
    return pod


def _build_worker_pod(settings: KubernetesSettings) -> Resource:
    address = f"tls://{settings.name}-scheduler:{DEFAULT_SCHEDULER_PORT}"
    arguments = [address, "--name", "$(DASK_WORKER_NAME)", "--nthreads", "1", "--memory-limit", "0"]
    pod = _build_pod(settings, "worker", arguments)
    pod["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": settings.volume}})
    (container,) = pod["containers"]
    container["volumeMounts"].append({"name": "data", "mountPath": settings.mount})
    if settings.secret:
        container["envFrom"] = [{"secretRef": {"name": settings.secret}}]
    return pod


def _build_pod(settings: KubernetesSettings, role: str, arguments: list[str]) -> Resource:
    """Return the spec of a pod that runs ``dask ROLE ARGUMENTS`` with the TLS files of `role`."""
    file_names = get_tls_file_names(role)
    ca_path, certificate_path, key_path = (f"/certs/{name}" for name in file_names)
    command = ["dask", role, *arguments]
    command += ["--tls-ca-file", ca_path, "--tls-cert", certificate_path, "--tls-key", key_path]
    command += ["--preload", TLS_PRELOAD_MODULE]
    command += ["--no-dashboard", "--dashboard-address", LOOPBACK_HTTP_ADDRESS]
    memory = f"{settings.memory // 2**20}Mi"
    container = {
        "name": role,
        "image": settings.image,
        "args": command,
        "env": [
            {"name": name, "value": value} for name, value in NO_HTTP_ROUTES_ENVIRONMENT.items()
        ],
        "resources": {"requests": {"cpu": "1", "memory": memory}, "limits": {"memory": memory}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "certs", "mountPath": "/certs", "readOnly": True}],
    }
    secret_volume = {
        "secretName": f"{settings.name}-tls",
        "defaultMode": 0o440,
        "items": [{"key": name, "path": name} for name in file_names],
    }
    return {
        "containers": [container],
        "volumes": [{"name": "certs", "secret": secret_volume}],
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": settings.uid,
            "fsGroup": settings.uid,
            "fsGroupChangePolicy": "OnRootMismatch",
        },
    }
