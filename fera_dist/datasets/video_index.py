"""Resolve the video paths in a label file to the videos of a manifest."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from fera_dist.datasets.items import Item
from fera_dist.datasets.subjects import normalize_subject

type PathComponents = tuple[str, ...]

_EXTENSION = re.compile(r"(?<=.)\.(?:[a-z][a-z0-9]{1,4}|3gp|3g2)$")


def split_path(text: str) -> PathComponents:
    r"""Return the case-folded components of a POSIX or Windows path.

    >>> split_path(r"..\Videos\A.MP4")
    ('videos', 'a.mp4')
    """
    normalized = unicodedata.normalize("NFKC", text).casefold()
    return tuple(name for name in re.split(r"[\\/]", normalized) if name not in ("", ".", ".."))


def remove_extension(components: PathComponents) -> PathComponents:
    """Return `components` without the file extension of the last one."""
    return (*components[:-1], _EXTENSION.sub("", components[-1])) if components else ()


def count_common_components(components: PathComponents, video_components: PathComponents) -> int:
    """Return the length of the common suffix of two paths, ignoring file extensions."""
    video_stem = remove_extension(video_components)
    if components[-1:] != video_stem[-1:]:
        components = remove_extension(components)
    pairs = zip(reversed(components), reversed(video_stem), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


class VideoIndex:
    """The videos and subjects of a manifest whose paths are relative to `directory`."""

    def __init__(self, items: Sequence[Item], directory: Path) -> None:
        self._directory = directory
        self._paths = {item.path for item in items}
        self.subjects = {normalize_subject(item.subject) for item in items if item.subject}
        self._paths_by_suffix: dict[PathComponents, set[Path]] = defaultdict(set)
        for path in self._paths:
            components = split_path(str(path))
            for variant in (components, remove_extension(components)):
                for start in range(len(variant)):
                    self._paths_by_suffix[variant[start:]].add(path)

    def find_exact(self, text: str, label_path: Path) -> set[Path]:
        """Return the videos at `text`, relative to the label file or to the manifest."""
        return self._resolve_path(text, label_path) & self._paths

    def find_videos(self, text: str, label_path: Path) -> set[Path]:
        """Return the videos that `text` can denote: exact matches, or the longest path suffix."""
        if exact_paths := self.find_exact(text, label_path):
            return exact_paths
        components = split_path(text)
        candidates = (
            self._paths_by_suffix.get(variant[start:])
            for start in range(len(components))
            for variant in (components, remove_extension(components))
        )
        matches = next(filter(None, candidates), set())
        # A file that exists in another directory is another video with the same name.
        directories = {
            path.parent.resolve()
            for path in self._resolve_path(text, label_path)
            if len(components) > 1 and os.access(path, os.F_OK)
        }
        if directories:
            return {path for path in matches if path.parent.resolve() in directories}
        return matches

    def _resolve_path(self, text: str, label_path: Path) -> set[Path]:
        """Return `text` resolved against the directories of `label_path` and of the manifest."""
        relative_path = text.replace("\\", "/").replace("\0", "\ufffd")
        directories = (label_path.parent, self._directory)
        return {Path(os.path.normpath(directory / relative_path)) for directory in directories}
