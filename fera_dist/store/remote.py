"""Stores at fsspec URLs. Each host takes its credentials from its own environment."""

import asyncio
import re

from zarr.storage import FsspecStore

from fera_dist.errors import InputError, SetupError

_CREDENTIALS_HINT = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or ~/.aws/credentials"
_PENDING_REQUEST_TIMEOUT_SECONDS = 10
_MAX_CAUSE_LENGTH = 300


def open_url(url: str) -> FsspecStore:
    """Return the Zarr store at `url`, without connecting to it."""
    try:
        # Other hosts write to the store, so directory listings must not be cached.
        return FsspecStore.from_url(url, {"use_listings_cache": False})
    except ImportError as error:
        if url.startswith("s3://"):
            raise SetupError("A store on S3 needs s3fs; run `pip install s3fs`.") from None
        raise SetupError(f"Cannot use the store at {url}: {error}.") from None
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot use the store at {url}: {error}. Give a directory, or s3://BUCKET/PREFIX."
        ) from None


async def wait_for_pending_requests() -> None:
    """Wait for the event loop's other tasks. Each one pending at exit would print a traceback."""
    if other_tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(other_tasks, timeout=_PENDING_REQUEST_TIMEOUT_SECONDS)


def format_remote_error(url: str, error: Exception) -> str | None:
    """Return a message for `error` at `url`, or None unless it is a network or service error."""
    packages = {base.__module__.partition(".")[0] for base in type(error).__mro__}
    is_client_error = bool(packages & {"botocore", "aiohttp"})
    if not (isinstance(error, OSError) or is_client_error or "endpoint" in str(error)):
        return None
    redacted_text = re.sub(r"://\S*@", "://***@", str(error))  # an endpoint may have a password
    cause = " ".join(redacted_text.split()).rstrip(".")[:_MAX_CAUSE_LENGTH]
    return (
        f"Cannot use the store at {url}: {cause or type(error).__name__}. {_get_hint(url, error)}"
    )


def _get_hint(url: str, error: Exception) -> str:
    """Return what the user should check after `error` at `url`."""
    if not url.startswith("s3://"):
        return "Check the URL, and this host's access to it."
    error_name = type(error).__name__
    bucket = url.split("/")[2]
    if re.search("Credential|Profile|Token", error_name):
        return f"{_CREDENTIALS_HINT}."
    if isinstance(error, PermissionError):  # some servers also report a missing bucket this way
        return f"{_CREDENTIALS_HINT}, and that the bucket {bucket!r} exists and accepts them."
    if isinstance(error, FileNotFoundError) or error_name == "ParamValidationError":
        return f"Create the bucket {bucket!r} first, or check its name."
    return "Check AWS_ENDPOINT_URL, and that the service is running and has free space."
