"""Read a manifest: the table of a dataset's videos or photos, their subjects and their labels."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from fera_dist.datasets.coded_aus import resolve_coded_aus
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.files import MANIFEST_LIMITS
from fera_dist.datasets.items import Item, Manifest
from fera_dist.datasets.manifest_rows import ManifestRowParser
from fera_dist.datasets.own_features import validate_own_feature_widths
from fera_dist.datasets.subjects import propagate_folds, report_similar_subjects
from fera_dist.datasets.tables import convert_data_frame, open_table

if TYPE_CHECKING:
    import pandas as pd


def read_manifest(
    source: Path | str | pd.DataFrame, *, training: bool = True, labels: bool = False
) -> Manifest:
    """Read the manifest `source` and its label files. Raise one InputError that lists all errors.

    Paths are relative to the file, or to the working directory for a data frame. With
    `training=False` only the column `path` is required, labels are read only with `labels=True`,
    and an item whose video is missing is returned, so that it fails separately when it is opened.

    >>> import pandas as pd
    >>> read_manifest(pd.DataFrame({"Path": ["a.mp4"]}), training=False).items[0].name
    'a.mp4'
    """
    diagnostics = Diagnostics()
    manifest = parse_manifest(source, diagnostics, training=training, labels=labels)
    diagnostics.raise_errors(str(source) if manifest.path else "The data frame")
    return manifest


def parse_manifest(
    source: Path | str | pd.DataFrame,
    diagnostics: Diagnostics,
    *,
    training: bool = True,
    labels: bool = False,
) -> Manifest:
    """Like `read_manifest`, but add errors to `diagnostics` and return the items that parse."""
    if isinstance(source, str | os.PathLike):
        directory = Path(source).parent.resolve()
        path = directory / Path(source).name
    else:
        directory = Path.cwd()
        path = None
    parser = ManifestRowParser(directory, diagnostics, training=training, labels=labels)
    with diagnostics.collect_errors():
        if isinstance(source, str | os.PathLike):
            with open_table(Path(source), ("path",), MANIFEST_LIMITS, diagnostics) as table:
                parser.parse_table(table)
        else:
            parser.parse_table(convert_data_frame(source, MANIFEST_LIMITS, diagnostics))
    items = resolve_coded_aus(parser.pending_items, directory, diagnostics)
    items = propagate_folds(items, diagnostics)
    if training:  # Prediction compares each file with the model, so that items fail separately.
        with diagnostics.collect_errors():
            feature_names = {name for item in items for name, _ in item.features}
            validate_own_feature_widths(items, sorted(feature_names))
    report_similar_subjects(items, diagnostics)
    _report_duplicate_items(items, diagnostics)
    return Manifest(path, tuple(items), diagnostics.notes)


def _report_duplicate_items(items: list[Item], diagnostics: Diagnostics) -> None:
    """Add an error for each of `items` that has the same file and face as an earlier one."""
    item_by_face: dict[tuple[Path, str], Item] = {}
    for item in items:
        first_item = item_by_face.setdefault((item.path, item.face_rule), item)
        if first_item is not item:
            diagnostics.add_error(
                f"{item.location}: {quote_text(item.name)} is also listed at "
                f"{first_item.location}; keep one row, or for two subjects in one video, set face "
                "to left and right."
            )
