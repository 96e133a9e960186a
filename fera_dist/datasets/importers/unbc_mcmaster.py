"""The UNBC-McMaster shoulder pain archive: image sequences, with a FACS file for each image."""

import numpy as np

from fera_dist.datasets.importers.facs_files import read_facs_file
from fera_dist.datasets.importers.file_index import (
    EXTRA_DIRECTORY,
    IMAGE_SUFFIX,
    FileIndex,
    get_unique_file,
    group_by_last_number,
)
from fera_dist.datasets.importers.layout import ImportedItem, Layout

_IMAGE_PATTERN = rf"Images/{EXTRA_DIRECTORY}(\d{{3}}-[^/]+)/([^/]+)/[^/]+\d{IMAGE_SUFFIX}"
_FACS_PATTERN = rf"FACS/{EXTRA_DIRECTORY}(\d{{3}}-[^/]+)/([^/]+)/[^/]+\d_facs\.txt"
_AUS = ("AU04", "AU06", "AU07", "AU09", "AU10", "AU12", "AU20", "AU25", "AU26", "AU43")
_EYE_CLOSURE = "AU43"  # coded as present or absent, with no intensity


def _read_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the sequence `key`. An image without a FACS file is not coded."""
    images = index.require_images(_IMAGE_PATTERN, key)
    facs_paths_by_number = group_by_last_number(index.list_files(_FACS_PATTERN, key))
    if facs_paths_by_number.keys() - images.keys():
        index.add_note("Some coded frames have no image", key)
    intensities = np.full((len(images), len(_AUS)), np.nan)
    for frame, image_number in enumerate(images):
        facs_path = get_unique_file(facs_paths_by_number.get(image_number, []))
        if facs_path is None:
            continue
        with index.record_errors("That frame is not coded in", key):
            code, is_complete = read_facs_file(index, key, facs_path, column_count=4)
            if _EYE_CLOSURE in code:
                code[_EYE_CLOSURE] = 1.0
            unlisted_intensity = 0 if is_complete else np.nan
            intensities[frame] = [code.get(au, unlisted_intensity) for au in _AUS]
    labels: dict[str, np.ndarray] = {}
    for au, values in zip(_AUS, intensities.T, strict=True):
        labels[au] = np.sign(values)
        if au != _EYE_CLOSURE:
            labels[f"{au}_r"] = values
    subject, _ = key.split("/")
    return ImportedItem.from_images(images, subject, labels)


UNBC_MCMASTER = Layout(
    name="unbc-mcmaster",
    subject_prefix="unbc",
    item_pattern=_IMAGE_PATTERN,
    example_path="Images/042-ll042/ll042t1aaaff/ll042t1aaaff001.png",
    read_item=_read_item,
    conventions=(
        "An AU is present from intensity 1. An empty FACS file is a frame with no AU.",
        "Listed with intensity 0, AU43 is present and any other AU is not coded.",
    ),
    frame_rate=25,
)
