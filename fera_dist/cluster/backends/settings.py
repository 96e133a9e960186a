"""The schema of a cluster file. docs/clusters.md explains each setting."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from dask.utils import parse_bytes
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
)

from fera_dist.cluster.backends.client import normalize_scheduler_address
from fera_dist.cluster.backends.constants import MAX_WORKERS, WORKER_MEMORY_BYTES
from fera_dist.config.toml_files import FieldError, format_validation_error, read_toml
from fera_dist.errors import InputError, format_unknown_name
from fera_dist.features import Settings
from fera_dist.messages import format_list
from fera_dist.paths import expand_home

_WALLTIME_PATTERN = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")
_MEMORY_PATTERN = re.compile(r"(?P<number>\d+(?:\.\d+)?) *(?P<prefix>[MGT])I?B?")
_MAX_WALLTIME_SECONDS = 365 * 86400
_MIN_MEMORY_BYTES = 2**29


def _require_pattern(pattern: str, expected: str) -> AfterValidator:
    """Return a validator that strips a string and matches `pattern`, described as `expected`."""

    def validate_text(text: str) -> str:
        if not re.fullmatch(pattern, text.strip()):
            raise ValueError(f"use {expected}")
        return text.strip()

    return AfterValidator(validate_text)


def _ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _parse_walltime(value: Any) -> int:
    """Return the seconds in `value`, which has the form [DAYS-]HOURS:MINUTES:SECONDS."""
    # SLURM would read both "2:00" and "2" as two minutes, which few users expect.
    match = _WALLTIME_PATTERN.fullmatch(str(value).strip())
    if not match:
        raise ValueError('use hours:minutes:seconds, as in "02:00:00", or "1-12:00:00" with days')
    days, hours, minutes, seconds = (int(number or 0) for number in match.groups())
    total_seconds = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if not 60 <= total_seconds <= _MAX_WALLTIME_SECONDS:
        raise ValueError("use a minute to a year")
    return total_seconds


def _parse_memory(value: Any) -> int:
    """Return the bytes in `value`, such as "2.5GB". Units are powers of 1024, as in SLURM."""
    match = _MEMORY_PATTERN.fullmatch(str(value).strip().upper())
    if not match:
        raise ValueError('use a number with a point for decimals and a unit, as in "2.5GB"')
    byte_count = parse_bytes(f"{match['number']}{match['prefix']}iB")
    if byte_count < _MIN_MEMORY_BYTES:
        raise ValueError("a worker needs at least 512MB")
    return byte_count


def _resolve_path(value: Any, info: ValidationInfo) -> Path:
    """Return `value` relative to ``info.context``, which is the cluster file's directory."""
    text = str(value).strip().replace("\\", "/")
    if not isinstance(value, str | Path) or not text or not text.isprintable():
        raise ValueError("use a path in quotes, written with /")
    return Path(str(info.context), expand_home(text))


def _normalize_tls_address(address: str) -> str:
    address = normalize_scheduler_address(address, "tls")
    if not address.startswith("tls://"):
        raise ValueError("use tls://HOST:PORT; join a scheduler without TLS with `scheduler=`")
    return address


# These values are inserted into shell scripts and command lines, so their syntax is restricted.
Name = Annotated[
    str, _require_pattern(r"\w[\w.,@+-]*", "a name of letters, digits and - _ . without spaces")
]
HostName = Annotated[
    str, _require_pattern(r"\w[\w.-]*", "a host name or IPv4 address, without a user or port")
]
SshDestination = Annotated[
    str,
    _require_pattern(
        r"(\w[\w.-]*@)?\w[\w.-]*(:\d{1,5})?", "HOST or USER@HOST:PORT, one in each string"
    ),
]
ListenAddress = Annotated[
    str, _require_pattern(r"\w[\w.-]*:\d{1,5}", 'HOST:PORT, as in "127.0.0.1:8787"')
]
DnsLabel = Annotated[
    str,
    _require_pattern(
        r"[a-z]([a-z0-9-]{0,28}[a-z0-9])?", "up to 30 lowercase letters, digits and hyphens"
    ),
]
MountPath = Annotated[str, _require_pattern(r"/.+", 'an absolute path, as in "/data"')]
Line = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\n\r\x00]+$")]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_ensure_list)]
ResolvedPath = Annotated[Path, BeforeValidator(_resolve_path)]
# Without `str`, pydantic would accept true as 1.
Count = Annotated[int, Field(ge=1, le=MAX_WORKERS), BeforeValidator(str)]
MemoryBytes = Annotated[int, BeforeValidator(_parse_memory)]


class ClusterSettings(Settings):
    """The settings of every kind of cluster."""

    certs: ResolvedPath = Field(Path("fera-certs"), validate_default=True)


class RunningSchedulerSettings(ClusterSettings):
    """A scheduler that was started separately."""

    address: Annotated[str, AfterValidator(_normalize_tls_address)]


class InProcessSchedulerSettings(ClusterSettings):
    """A cluster whose scheduler runs in this process, with workers on other hosts."""

    host: HostName | None = None
    port: int = Field(0, ge=0, le=65535)
    dashboard: ListenAddress | None = None
    python: Line | None = None


class SshSettings(InProcessSchedulerSettings):
    """Workers that are started over SSH."""

    hosts: Annotated[
        tuple[SshDestination, ...],
        BeforeValidator(_ensure_list),
        Field(min_length=1, max_length=MAX_WORKERS),
    ]
    workers: Count | None = None  # on each host
    ssh_config: ResolvedPath | None = None


class SlurmSettings(InProcessSchedulerSettings):
    """Workers that run in SLURM jobs."""

    jobs: Count = 1
    workers: Count = 8  # in each job
    memory: MemoryBytes = WORKER_MEMORY_BYTES  # of each worker
    walltime: Annotated[int, BeforeValidator(_parse_walltime)] = 3600  # seconds
    queue: Name | None = None
    account: Name | None = None
    interface: Name | None = None
    directives: Lines = ()
    setup: Lines = ()
    logs: ResolvedPath = Field(Path("fera-logs"), validate_default=True)


class KubernetesSettings(ClusterSettings):
    """A scheduler and workers that run in Kubernetes pods."""

    image: Line
    volume: Name
    mount: MountPath = "/data"
    workers: Count = 8
    memory: MemoryBytes = WORKER_MEMORY_BYTES
    name: DnsLabel = "fera"
    namespace: Name | None = None
    secret: Name | None = None
    uid: int = Field(1000, ge=1, lt=2**31)


SETTINGS_BY_KIND: dict[str, type[ClusterSettings]] = {
    "ssh": SshSettings,
    "slurm": SlurmSettings,
    "kubernetes": KubernetesSettings,
    "scheduler": RunningSchedulerSettings,
}
# The names that other tools use, for "did you mean".
_KEY_BY_SYNONYM = {"partition": "queue", "time": "walltime", "cores": "workers", "tls": "certs"}


def read_cluster_settings(path: Path) -> ClusterSettings:
    """Read and validate the cluster file at `path`. Paths in it are relative to its directory."""
    hint = 'A cluster file begins with a line such as kind = "ssh".'
    raw_table = read_toml(path, hint, description="cluster file")
    table = {key.lower().replace("-", "_"): value for key, value in raw_table.items()}
    if len(table) < len(raw_table):
        raise InputError(f"{path}: a setting is given twice, spelled in two ways; keep one.")
    if "kind" not in table:
        raise InputError(
            f'{path} names no kind; begin it with a line such as kind = "ssh", under no heading. '
            f"The kinds are {format_list(SETTINGS_BY_KIND)}."
        )
    kind = str(table.pop("kind")).strip().lower()
    if kind not in SETTINGS_BY_KIND:
        raise InputError(f"{path}: {format_unknown_name('kind', kind, SETTINGS_BY_KIND)}")
    try:
        return SETTINGS_BY_KIND[kind].model_validate(table, context=path.absolute().parent)
    except ValidationError as error:
        format_unknown_key = partial(_format_unknown_key, kind)
        message = format_validation_error(error, format_unknown_key, hide_credentials=True)
        raise InputError(f"{path}: {message}") from None


def _format_unknown_key(kind: str, field_error: FieldError) -> str | None:
    """Return the message if `field_error` is a key that `kind` does not have, or else None."""
    if field_error["type"] != "extra_forbidden":
        return None
    key = str(field_error["loc"][0])
    valid_keys = SETTINGS_BY_KIND[kind].model_fields
    if _KEY_BY_SYNONYM.get(key) in valid_keys:
        return f"Unknown {kind} setting {key!r}; did you mean {_KEY_BY_SYNONYM[key]!r}?"
    return format_unknown_name(f"{kind} setting", key, valid_keys)
