"""The work and the printed reports of the ``fera store`` commands, which call artifacts parts."""

from collections.abc import Sequence
from math import isfinite
from pathlib import Path

from rich.filesize import decimal as format_bytes

from fera_dist.errors import InputError
from fera_dist.execution.progress import RichProgress
from fera_dist.messages import format_count, truncate_list
from fera_dist.store import Store
from fera_dist.store.layout import ARTIFACT_LAYOUTS
from fera_dist.store.maintenance import (
    ArtifactState,
    StoredArtifact,
    prune_artifacts,
    take_inventory,
    verify_artifacts,
)

_MAX_LISTED_PATHS = 20
_SECONDS_PER_DAY = 86400


def describe_store(location: str | Path) -> str:
    """Return a table of the artifacts at `location`, then its running jobs and foreign files."""
    store = Store(location)
    inventory = take_inventory(store)
    groups = _group_by_kind(_filter_by_state(inventory.artifacts, "finished"))
    for state in ("unfinished", "corrupt"):
        if artifacts := _filter_by_state(inventory.artifacts, state):
            groups[f"({state})"] = artifacts
    groups["total"] = inventory.artifacts
    lines = [store.location, f"{'kind':<14}{'parts':>10}{'size':>12}"]
    for label, artifacts in groups.items():
        lines.append(f"{label:<14}{len(artifacts):>10,}{_format_total_size(artifacts):>12}")
    lines.append(f"Running jobs: {inventory.running_job_count}")
    if inventory.foreign_paths:
        paths = truncate_list(inventory.foreign_paths, _MAX_LISTED_PATHS)
        lines.append(f"Not written by fera, and never removed: {', '.join(paths)}")
    return "\n".join(lines)


def verify_store(location: str | Path, progress: bool = True) -> tuple[str, bool]:
    """Read every artifact at `location`. Return a report, and whether nothing is corrupt."""
    store = Store(location)
    artifacts = take_inventory(store).artifacts
    written_artifacts = [artifact for artifact in artifacts if artifact.state != "unfinished"]
    with RichProgress(progress) as reporter:
        total_bytes = sum(artifact.size for artifact in written_artifacts)
        reporter.begin_stage("Reading the store", total_bytes)
        cause_by_path = verify_artifacts(store, written_artifacts, reporter.advance)
    lines = [f"Corrupt: {path} ({cause})" for path, cause in cause_by_path.items()]
    lines.append(
        f"Read {_format_totals(written_artifacts)}: {len(cause_by_path) or 'none'} corrupt."
    )
    if cause_by_path:
        lines.append(
            "The next run that needs a corrupt part rebuilds it; `fera store prune` removes them."
        )
    if unfinished_artifacts := _filter_by_state(artifacts, "unfinished"):
        totals = _format_totals(unfinished_artifacts)
        lines.append(f"Unfinished, and never read as results: {totals}.")
    return "\n".join(lines), not cause_by_path


def prune_store(
    location: str | Path, unused_days: float | None = None, dry_run: bool = False
) -> str:
    """Prune the store at `location` as `prune_artifacts` does, and return a report."""
    if unused_days is not None and not (isfinite(unused_days) and unused_days >= 0):
        raise InputError(f"--unused-for is {unused_days}; give a number of days, 0 or more.")
    unused_seconds = None if unused_days is None else unused_days * _SECONDS_PER_DAY
    result = prune_artifacts(Store(location), unused_seconds, dry_run)
    verb = "Would remove" if dry_run else "Removed"
    lines = []
    removed_artifacts = []
    for reason, artifacts in result.removed_by_reason.items():
        removed_artifacts += artifacts
        label = "temporary files of" if reason == "temporary" else reason
        for kind, group in _group_by_kind(artifacts).items():
            lines.append(f"{verb} {label} {kind}: {_format_totals(group)}")
    if removed_artifacts:
        lines.append(f"{verb} {_format_total_size(removed_artifacts)} in total.")
    else:
        lines.append("Nothing to remove.")
    if result.in_use_count:
        lines.append(f"Parts kept because a running job uses them: {result.in_use_count:,}")
    if unused_days is None:
        lines.append(
            "Finished work is kept; --unused-for DAYS removes what no job has used recently."
        )
    return "\n".join(lines)


def _filter_by_state(
    artifacts: Sequence[StoredArtifact], state: ArtifactState
) -> list[StoredArtifact]:
    return [artifact for artifact in artifacts if artifact.state == state]


def _group_by_kind(artifacts: Sequence[StoredArtifact]) -> dict[str, list[StoredArtifact]]:
    """Return `artifacts` by kind, in the order of `ARTIFACT_LAYOUTS`, without empty groups."""
    groups: dict[str, list[StoredArtifact]] = {kind: [] for kind in ARTIFACT_LAYOUTS}
    for artifact in artifacts:
        groups[artifact.key.kind].append(artifact)
    return {kind: group for kind, group in groups.items() if group}


def _format_total_size(artifacts: Sequence[StoredArtifact]) -> str:
    return format_bytes(sum(artifact.size for artifact in artifacts))


def _format_totals(artifacts: Sequence[StoredArtifact]) -> str:
    return f"{format_count(len(artifacts), 'part')}, {_format_total_size(artifacts)}"
