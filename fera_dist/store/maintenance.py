"""Listing, verifying and pruning the artifacts of a store."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import batched
from pathlib import Path
from typing import Literal

from fera_dist.errors import InputError, SetupError
from fera_dist.store.artifacts import CorruptArtifactError, Store
from fera_dist.store.documents import (
    DOCUMENT_FILE,
    GROUP_DOCUMENT,
    ROOT_DOCUMENT,
    get_format_version,
)
from fera_dist.store.files import StoreFiles
from fera_dist.store.initialization import GROUP_DOCUMENT_PATHS, validate_format_version
from fera_dist.store.layout import ArtifactKey
from fera_dist.store.leases import hold_pruning_lock, list_jobs

type ArtifactState = Literal["finished", "unfinished", "corrupt"]

_METADATA_BATCH_SIZE = 256  # metadata can be large, so only this many are in memory at once
_VERIFICATION_BATCH_SIZE = 64
_VERIFICATION_THREAD_COUNT = 4
_CORRUPTION_FIELD = "damaged"  # the stored name of the cause, in a corrupt artifact's zarr.json


@dataclass(frozen=True)
class StoredArtifact:
    """The files of the artifact `key`, complete or not, with their `file_sizes` in bytes."""

    key: ArtifactKey
    state: ArtifactState
    file_sizes: dict[str, int]

    @property
    def size(self) -> int:
        """The total size in bytes."""
        return sum(self.file_sizes.values())


@dataclass(frozen=True)
class Inventory:
    """The contents of a store. No chunk has been read, so a finished artifact may be corrupt."""

    artifacts: list[StoredArtifact]
    foreign_paths: list[str]
    running_job_count: int


@dataclass
class PruneResult:
    """What pruning removed, or would remove in a dry run.

    Attributes:
        removed_by_reason: The artifacts that were "unfinished", "corrupt" or "unused", and the
            "temporary" files of finished ones.
        in_use_count: The number of artifacts kept only because a job is running.
    """

    removed_by_reason: dict[str, list[StoredArtifact]] = field(default_factory=dict)
    in_use_count: int = 0


def take_inventory(store: Store) -> Inventory:
    """Return the artifacts, foreign files and number of running jobs of `store`."""
    files = _open_existing_store(store)
    listing = files.list_artifact_files()
    missing_keys = set(find_missing_artifacts(store, list(listing.file_sizes)))
    artifacts = []
    for key, file_sizes in listing.file_sizes.items():
        state: ArtifactState = "finished"
        if key in missing_keys:
            state = "corrupt" if DOCUMENT_FILE in file_sizes else "unfinished"
        artifacts.append(StoredArtifact(key, state, file_sizes))
    running_job_count = sum(job.is_running for job in list_jobs(files))
    return Inventory(artifacts, listing.foreign_paths, running_job_count)


def find_missing_artifacts(store: Store, keys: Sequence[ArtifactKey]) -> list[ArtifactKey]:
    """Return those of `keys` that have no valid metadata in `store`."""
    return [
        key
        for batch in batched(keys, _METADATA_BATCH_SIZE, strict=False)
        for key, metadata in zip(batch, store.read_metadata(batch), strict=True)
        if metadata is None
    ]


def verify_artifact(store: Store, key: ArtifactKey) -> str | None:
    """Read the whole artifact `key`. Return why it is corrupt, or None if valid or unfinished.

    A corrupt artifact's ``zarr.json`` is replaced by the cause, so that every job finds it missing
    from the start, and every later verification reports it until it is rebuilt.
    """
    files = StoreFiles(store)
    document_path = f"{key}/{DOCUMENT_FILE}"
    try:
        stored_array = store.open(key)
    except CorruptArtifactError as error:
        if DOCUMENT_FILE not in files.list_directory(str(key)):
            return None
        if not find_missing_artifacts(store, [key]):  # a running job has just finished it
            return None
        document = files.read(document_path)
        if isinstance(document, dict):
            return str(document.get(_CORRUPTION_FIELD, error.cause))
        return error.cause
    try:
        stored_array[:]
    except CorruptArtifactError as error:
        if find_missing_artifacts(store, [key]):  # it has just been pruned
            return None
        with suppress(SetupError):  # in a read-only store, it can only be reported
            files.write(document_path, {_CORRUPTION_FIELD: error.cause})
        return error.cause
    return None


def verify_artifacts(
    store: Store, artifacts: Iterable[StoredArtifact], advance_progress: Callable[[int], None]
) -> dict[str, str]:
    """Verify `artifacts` and the groups of `store`. Return the cause of each corruption by path.

    `advance_progress` receives the size in bytes of each artifact that has been read.
    """
    cause_by_path = _restore_group_documents(StoreFiles(store))
    with ThreadPoolExecutor(_VERIFICATION_THREAD_COUNT) as pool:
        for batch in batched(artifacts, _VERIFICATION_BATCH_SIZE, strict=False):
            causes = pool.map(lambda artifact: verify_artifact(store, artifact.key), batch)
            for artifact, cause in zip(batch, causes, strict=True):
                if cause:
                    cause_by_path[str(artifact.key)] = cause
                advance_progress(artifact.size)
    return cause_by_path


def prune_artifacts(
    store: Store, unused_seconds: float | None = None, dry_run: bool = False
) -> PruneResult:
    """Remove temporary files and unfinished or corrupt artifacts, unless a running job uses them.

    Args:
        store: The store.
        unused_seconds: Also remove finished artifacts that no job has used for this long.
        dry_run: Return the same result, but remove nothing.
    """
    start_time = time.time()
    files = _open_existing_store(store)
    artifacts = take_inventory(store).artifacts
    result = PruneResult()
    with nullcontext() if dry_run else hold_pruning_lock(files):
        jobs = list_jobs(files)
        last_job_by_key = {key: job for job in jobs for key in job.read_claims(files)}
        # A job that has ended since the inventory may have finished what was unfinished in it.
        has_active_job = any(job.last_active_time >= start_time for job in jobs)
        retained_job_directories = set()
        for artifact in artifacts:
            job = last_job_by_key.get(str(artifact.key))
            last_use_time = job.last_active_time if job else 0.0
            is_expired = unused_seconds is not None and last_use_time < start_time - unused_seconds
            # A timeline's key is unknown until a worker has read the file, too late to claim it.
            may_be_unclaimed = has_active_job and artifact.key.kind == "timelines"
            is_in_use = last_use_time >= start_time or may_be_unclaimed
            reason, removable = _select_removable_files(artifact, is_expired)
            if job and (is_in_use or reason == "temporary"):  # the artifact stays
                retained_job_directories.add(job.directory)
            if not removable.file_sizes:
                continue
            if is_in_use:
                result.in_use_count += 1
                continue
            result.removed_by_reason.setdefault(reason, []).append(removable)
            if not dry_run:
                _delete_artifact_files(store, removable)
        for job in jobs:
            has_ended = 0 < job.last_active_time < start_time
            if has_ended and job.directory not in retained_job_directories and not dry_run:
                files.delete_files(job.directory, job.file_names)
    return result


def _open_existing_store(store: Store) -> StoreFiles:
    """Return the files of `store`. Unlike `Store.prepare`, raise InputError if it is absent."""
    files = StoreFiles(store)
    if store.is_remote or Path(store.location).is_dir():
        format_version = get_format_version(files.read(DOCUMENT_FILE))
        if format_version is not None:
            validate_format_version(format_version, store.location)
            return files
        # If the root document is corrupt, a group for every kind still identifies a store.
        if all(files.read(path) == GROUP_DOCUMENT for path in GROUP_DOCUMENT_PATHS):
            return files
    raise InputError(
        f"{store.location} is not a fera store; give the location that a run used as `store=`."
    )


def _restore_group_documents(files: StoreFiles) -> dict[str, str]:
    """Rewrite any corrupt root or group document in `files`, and return the causes by path."""
    expected_documents = {DOCUMENT_FILE: ROOT_DOCUMENT}
    expected_documents |= dict.fromkeys(GROUP_DOCUMENT_PATHS, GROUP_DOCUMENT)
    cause_by_path = {}
    for path, document in expected_documents.items():
        if files.read(path) != document:
            cause_by_path[path] = "it was missing or altered"
            with suppress(SetupError):  # the store may be read-only
                files.write(path, document)
                cause_by_path[path] += ", and has been restored"
    return cause_by_path


def _select_removable_files(
    artifact: StoredArtifact, is_expired: bool
) -> tuple[str, StoredArtifact]:
    """Return the reason to prune `artifact`, and the artifact with only the files to remove."""
    if artifact.state != "finished":
        return artifact.state, artifact
    if is_expired:
        return "unused", artifact
    temporary_sizes = {
        name: size for name, size in artifact.file_sizes.items() if name.endswith(".partial")
    }
    return "temporary", replace(artifact, file_sizes=temporary_sizes)


def _delete_artifact_files(store: Store, artifact: StoredArtifact) -> None:
    # The document is deleted first, so that an interruption leaves the artifact unfinished.
    if DOCUMENT_FILE in artifact.file_sizes:
        store.discard(artifact.key)
    StoreFiles(store).delete_files(str(artifact.key), artifact.file_sizes.keys() - {DOCUMENT_FILE})
