"""List the items to predict or extract, given videos, photos, directories and manifests."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from fera_dist.datasets import Item, read_manifest
from fera_dist.errors import InputError, MediaError
from fera_dist.media import find_media, get_media_kind, read_frames, scan
from fera_dist.media.sequences import get_natural_sort_key, is_image_name, list_visible_names

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_MAX_COMPARED_PAIRS = 8
_THUMBNAIL_SIZE = (32, 32)
# Limits on the root-mean-square difference between adjacent frames of a sequence: in grey levels,
# and as a fraction of the difference between distant frames.
_MAX_ADJACENT_DIFFERENCE = 5.0
_MAX_ADJACENT_FRACTION = 0.5


def list_items(inputs: Sequence[Any], sequences: bool, labels: bool = False) -> list[Item]:
    """Return the distinct items of `inputs`: media files, directories, manifests or data frames.

    With `sequences`, a directory of numbered images that look like consecutive frames is one
    item. With `labels`, the items of manifests include their labels.
    """
    items: list[Item] = []
    for source in inputs:
        if hasattr(source, "columns"):
            items += read_manifest(source, training=False, labels=labels).items
        elif os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
            items += _list_directory_items(source, sequences)
        elif Path(source).suffix.lower() in MANIFEST_SUFFIXES:
            items += read_manifest(source, training=False, labels=labels).items
        else:
            items.append(Item.from_path(str(source), Path(source)))
    if not items:
        raise InputError("There is nothing to read; give a video, photo, directory or manifest.")
    return qualify_duplicate_names(list(dict.fromkeys(items)))


def qualify_duplicate_names(items: Sequence[Item]) -> list[Item]:
    """Return `items`, with a name that stands for several files replaced by each file's path.

    Names are relative to their manifests, so two manifests can give one name to different files.
    The new name is relative to the working directory if the file lies below it.
    """
    paths_by_name = defaultdict(set)
    for item in items:
        paths_by_name[item.name].add(os.path.normpath(item.path))
    working_directory = Path.cwd()
    qualified_items = []
    for item in items:
        if len(paths_by_name[item.name]) > 1:
            is_below = item.path.is_relative_to(working_directory)
            path = item.path.relative_to(working_directory) if is_below else item.path
            item = replace(item, name=path.as_posix())
        qualified_items.append(item)
    return qualified_items


def _list_directory_items(source: Path | str, sequences: bool) -> list[Item]:
    """Return an item for each video, photo or image sequence in the directory `source`."""
    directory = Path(source)
    paths = list(_iter_media_paths(directory, sequences))
    if not paths:
        raise InputError(f"{source} contains no videos or images; check the directory's name.")
    return [Item.from_path(str(source if path == directory else path), path) for path in paths]


def _iter_media_paths(directory: Path, sequences: bool) -> Iterator[Path]:
    """Yield the media in `directory`. Numbered images that are not consecutive are photos."""
    for path in find_media(directory, sequences):
        if sequences and get_media_kind(path) == "sequence":
            names = filter(is_image_name, list_visible_names(path))
            image_paths = [path / name for name in sorted(names, key=get_natural_sort_key)]
            if not _is_continuous_sequence(image_paths):
                yield from image_paths
                continue
        yield path


def _is_continuous_sequence(image_paths: Sequence[Path]) -> bool:
    """Return whether `image_paths` look like consecutive frames. Cameras also number photos."""
    from PIL import Image

    @cache
    def read_thumbnail(index: int) -> np.ndarray:
        (rgb,) = read_frames(image_paths[index], scan(image_paths[index]))
        grey = Image.fromarray(rgb).convert("L")
        return np.asarray(grey.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX), float)

    def compute_differences(indices: np.ndarray, other_indices: np.ndarray) -> list[float]:
        pairs = zip(indices.tolist(), other_indices.tolist(), strict=True)
        return [np.sqrt(np.mean((read_thumbnail(i) - read_thumbnail(j)) ** 2)) for i, j in pairs]

    last_index = len(image_paths) - 2
    indices = np.unique(np.linspace(0, last_index, _MAX_COMPARED_PAIRS // 2).astype(int))
    # Compare two consecutive pairs, because photo collections often have two of each subject.
    indices = np.union1d(indices, np.minimum(indices + 1, last_index))
    try:
        adjacent_differences = compute_differences(indices, indices + 1)
        distant_differences = compute_differences(indices, np.roll(indices, len(indices) // 2))
    except MediaError:
        return True  # Reading the sequence will report the corrupt image.
    # The quantile tolerates a scene cut.
    adjacent_difference = np.quantile(adjacent_differences, 0.75, method="lower")
    relative_limit = _MAX_ADJACENT_FRACTION * np.median(distant_differences)
    return bool(adjacent_difference <= max(_MAX_ADJACENT_DIFFERENCE, relative_limit))
