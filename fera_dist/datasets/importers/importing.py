"""Convert a database from its distributed layout to a manifest."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.importers.acted_emotions import CREMA_D, RAVDESS
from fera_dist.datasets.importers.aff_wild2 import AFF_WILD2
from fera_dist.datasets.importers.amfed import AM_FED
from fera_dist.datasets.importers.bosphorus import BOSPHORUS
from fera_dist.datasets.importers.bp4d import BP4D
from fera_dist.datasets.importers.ck_plus import CK_PLUS
from fera_dist.datasets.importers.disfa import DISFA, DISFA_PLUS
from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.datasets.importers.gemep_fera import GEMEP_FERA
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.mmi import MMI
from fera_dist.datasets.importers.semaine import SEMAINE
from fera_dist.datasets.importers.unbc_mcmaster import UNBC_MCMASTER
from fera_dist.datasets.importers.writing import validate_output_directory, write_manifest
from fera_dist.datasets.staging import MANIFEST_NAME, create_staging_directory
from fera_dist.errors import InputError
from fera_dist.messages import format_count
from fera_dist.paths import expand_home

_LAYOUTS = (
    CK_PLUS,
    DISFA,
    DISFA_PLUS,
    BP4D,
    GEMEP_FERA,
    MMI,
    BOSPHORUS,
    UNBC_MCMASTER,
    AFF_WILD2,
    SEMAINE,
    AM_FED,
    RAVDESS,
    CREMA_D,
)
FORMATS = tuple(layout.name for layout in _LAYOUTS)

_MAX_THREAD_COUNT = 8
_MAX_LISTED_ERRORS = 5


@dataclass(frozen=True)
class ImportReport:
    """The result of `import_database`.

    Attributes:
        manifest: The path of the manifest.
        items: The number of rows in the manifest.
        subjects: The number of distinct subjects.
        notes: The conventions applied, and how each ambiguity in the files was resolved.
        errors: One message for each item that could not be read, and is not in the manifest.
    """

    manifest: Path
    items: int
    subjects: int
    notes: tuple[str, ...]
    errors: tuple[str, ...]

    def format_text(self) -> str:
        """Return the report as `fera import` prints it."""
        item_count = format_count(self.items, "item")
        subject_count = format_count(self.subjects, "subject")
        lines = [f"Wrote {self.manifest}: {item_count}, {subject_count}"]
        lines += [f"  {note}" for note in self.notes]
        if self.errors:
            lines += ["", f"Skipped, because they could not be read ({len(self.errors):,}):"]
            lines += [f"  {error}" for error in self.errors]
        return "\n".join(lines)


def import_database(format: str, root: Path, out: Path) -> ImportReport:
    """Write `out/manifest.csv` for the database under `root`; `format` is one of `FORMATS`.

    Each video is decoded once, to match its labels to the frames that exist. Nothing is written
    under `root`, and nothing in `out` is replaced.
    """
    layout = _get_layout(format)
    root = expand_home(root).resolve()
    output_directory = expand_home(out).resolve()
    validate_output_directory(root, output_directory)
    index = FileIndex(root)
    if not index.list_keys(layout.item_pattern):
        raise InputError(
            f"{root} contains no file like {layout.example_path}; specify the directory that "
            f"contains all of {layout.name}, unpacked."
        )
    with create_staging_directory(output_directory):
        pass  # an unwritable directory must fail now, not after hours of decoding
    items_by_key, errors = _read_items(layout, index)
    _assign_folds(layout, index, list(items_by_key.values()))
    row_count = write_manifest(layout, items_by_key, output_directory)
    subjects = {item.subject for item in items_by_key.values()} - {None}
    return ImportReport(
        manifest=output_directory / MANIFEST_NAME,
        items=row_count,
        subjects=len(subjects),
        notes=(*layout.conventions, *index.notes),
        errors=tuple(errors),
    )


def _get_layout(format_name: str) -> Layout:
    """Return the layout called `format_name`, ignoring letter case."""
    if format_name.lower() not in FORMATS:
        raise InputError(
            f"Unknown format {quote_text(format_name)}; choose from {', '.join(FORMATS)}."
        )
    return _LAYOUTS[FORMATS.index(format_name.lower())]


def _read_items(layout: Layout, index: FileIndex) -> tuple[dict[str, ImportedItem], list[str]]:
    """Return the items of `index` by key, and an error message for each unreadable item.

    Raises:
        InputError: No item can be imported.
    """

    def try_read_item(key: str) -> ImportedItem | str | None:
        try:
            return _read_item(layout, index, key)
        except InputError as error:
            return f"{key}: {error}"

    keys = index.list_keys(layout.item_pattern)
    with ThreadPoolExecutor(min(_MAX_THREAD_COUNT, os.cpu_count() or 1)) as pool:
        results = list(pool.map(try_read_item, keys))
    items_by_key = {}
    errors = []
    for key, result in zip(keys, results, strict=True):
        if isinstance(result, str):
            errors.append(result)
        elif result is not None:
            items_by_key[key] = result
    if not items_by_key:
        summary = f"None of the {format_count(len(keys), 'item')} under {index.root}"
        reasons = [*errors[:_MAX_LISTED_ERRORS], *index.notes]
        raise InputError("\n  ".join([f"{summary} can be imported:", *reasons]))
    return items_by_key, errors


def _read_item(layout: Layout, index: FileIndex, key: str) -> ImportedItem | None:
    """Return the item `key`, or None if it has no labels or `layout` excludes it."""
    item = layout.read_item(index, key)
    if item is None:
        return None
    has_frame_labels = any(not np.isnan(values).all() for values in item.labels.values())
    if not (has_frame_labels or item.has_item_labels):
        index.add_note("Skipped, with no labels", key)
        return None
    if not item.subject:
        index.add_note("The database has no subject IDs; fill in the column subject", key)
    if len(item.segment_starts) > 1:
        index.add_note("Images are missing, so each segment was copied to sequences/", key)
    return item


def _assign_folds(layout: Layout, index: FileIndex, items: list[ImportedItem]) -> None:
    """Set the `fold` of all `items`, provided that the standard folds list all their subjects."""
    if not layout.folds:
        return
    fold_by_subject = {
        subject: fold for fold, subjects in layout.folds.items() for subject in subjects.split()
    }
    unlisted_subjects = {item.subject or "" for item in items} - fold_by_subject.keys()
    for subject in unlisted_subjects:
        index.add_note("No folds were written, because the standard folds lack subjects", subject)
    if not unlisted_subjects:
        for item in items:
            item.fold = fold_by_subject[item.subject or ""]
