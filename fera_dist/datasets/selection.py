"""Select the rows of a label file that belong to each item. Ambiguous rows are an error."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.intervals import Intervals
from fera_dist.datasets.items import Item, RowKey
from fera_dist.datasets.row_keys import LabelFile
from fera_dist.datasets.subjects import normalize_subject
from fera_dist.datasets.video_index import VideoIndex, count_common_components, split_path
from fera_dist.errors import InputError
from fera_dist.messages import truncate_list

_MAX_LISTED_VALUES = 5


class RowSelector:
    """Assigns the rows of the label file at `path` to `items`, the items that reference it."""

    def __init__(
        self,
        path: Path,
        label_file: LabelFile[Any],
        items: Sequence[Item],
        index: VideoIndex,
        diagnostics: Diagnostics,
    ) -> None:
        self._path = path
        self._file = label_file
        self._index = index
        self._diagnostics = diagnostics
        self._videos = {item.path for item in items}
        self._videos_by_subject: dict[str, set[Path]] = defaultdict(set)
        for item in items:
            self._videos_by_subject[normalize_subject(item.subject or "")].add(item.path)
        self._video_names = list(dict.fromkeys(key.video for key in label_file.groups))
        self._has_videos = any(self._video_names)
        self._keys_by_video: dict[Path, list[RowKey]] = defaultdict(list)
        self._item_by_key: dict[RowKey, Item] = {}
        if self._has_videos:
            self._assign_videos()
        has_no_keys = list(label_file.groups) == [RowKey()]
        if label_file.has_key_columns and has_no_keys:
            if len(self._videos) > 1:
                raise InputError(f"{path} is used by several videos, but no row names one of them.")
            diagnostics.add_note(
                f"{path} has no row that names {quote_text(items[0].name)} or its subject."
            )
        self._validate_ignored_columns()

    def select_keys(self, item: Item) -> tuple[RowKey, ...]:
        """Return the keys of the rows of `item`. Raise InputError if there are none."""
        self._validate_linked_videos(item)
        keys = self._select_video(item) if self._has_videos else list(self._file.groups)
        keys = self._select_face(item, self._select_subject(item, keys))
        for key in keys:
            self._validate_exclusive(item, key)
        return tuple(keys)

    def _assign_videos(self) -> None:
        """Map each video to the row keys that name it."""
        if "" in self._video_names:
            raise InputError(
                f"{self._path}: some rows name a video and others do not; name it in every row."
            )
        unused_names = []
        for key in self._file.groups:
            videos = self._index.find_videos(key.video, self._path) & self._videos
            if len(videos) > 1 and key.subject:
                videos &= self._videos_by_subject[normalize_subject(key.subject)]
            if len(videos) > 1:
                raise InputError(
                    f"{self._path}: {quote_text(key.video)} matches several videos "
                    f"({_format_values(sorted(map(str, videos)))}); write the manifest's path."
                )
            if videos:
                self._keys_by_video[videos.pop()].append(key)
            else:
                unused_names.append(key.video)
        if unused_names:
            self._diagnostics.add_note(
                f"{self._path}: the rows of {_format_values(unused_names)} match no item that "
                "uses this file, and are ignored."
            )

    def _select_video(self, item: Item) -> list[RowKey]:
        """Return the keys of the rows that name the video of `item`."""
        keys = self._keys_by_video[item.path]
        if not keys:
            raise self._create_no_rows_error(
                item, f"video {quote_text(item.name)}", self._video_names
            )
        video_components = split_path(str(item.path))
        components_by_name = {key.video: split_path(key.video) for key in keys}
        match_lengths = {
            name: count_common_components(components, video_components)
            for name, components in components_by_name.items()
        }
        consistent_names = {
            name
            for name, components in components_by_name.items()
            if match_lengths[name] == len(components)
            or item.path in self._index.find_exact(name, self._path)
        }
        best_name = max(
            match_lengths, key=lambda name: (name in consistent_names, match_lengths[name])
        )
        for name in match_lengths.keys() - consistent_names - {best_name}:
            # `name` is another video only if a directory in `best_name` matches where its fails.
            if match_lengths[name] >= match_lengths[best_name]:
                raise InputError(
                    f"{item.location}: both {quote_text(best_name)} and {quote_text(name)} in "
                    f"{self._path} could be {quote_text(item.name)}; write the manifest's path "
                    "there."
                )
            self._diagnostics.add_note(f"{self._path}: the rows of {quote_text(name)} are ignored.")
        if best_name not in consistent_names:
            self._diagnostics.add_note(
                f"{self._path}: paths in other directories were matched to videos by file name."
            )
        return [key for key in keys if key.video in consistent_names or key.video == best_name]

    def _select_subject(self, item: Item, keys: list[RowKey]) -> list[RowKey]:
        """Return those of `keys` that name the subject of `item`, or no subject."""
        subject_by_key = {key: normalize_subject(key.subject) for key in keys}
        subjects = set(subject_by_key.values()) - {""}
        item_subject = normalize_subject(item.subject or "")
        is_description = self._file.has_free_text_subjects and not subjects & self._index.subjects
        if not subjects or (len(subjects) == 1 and (not item_subject or is_description)):
            return keys
        names = [key.subject for key in keys if key.subject]
        if not item_subject:
            raise InputError(
                f"{item.location}: {self._path} has rows of the subjects {_format_values(names)}; "
                "fill in the item's subject."
            )
        if item_subject not in subjects:
            raise self._create_no_rows_error(
                item, f"subject {quote_text(item.subject or '')}", names
            )
        if len(subjects) > 1 and any(not key.subject and self._has_aus(key) for key in keys):
            raise InputError(
                f"{item.location}: {self._path} has AUs without a subject beside those of "
                f"{_format_values(names)}; name the subject of each."
            )
        return [key for key in keys if subject_by_key[key] in ("", item_subject)]

    def _select_face(self, item: Item, keys: list[RowKey]) -> list[RowKey]:
        """Return those of `keys` that name the face of `item`, or no face."""
        faces = {key.face for key in keys} - {""}
        if not faces:
            return keys
        is_numbered = all(map(str.isdecimal, faces))
        expected_face = "0" if is_numbered else item.face_rule
        has_subject = any(key.subject for key in keys)
        if is_numbered and faces != {"0"} and item.face in ("left", "right") and not has_subject:
            raise InputError(
                f"{item.location}: nothing says which face_id in {self._path} is the {item.face} "
                "face; keep only its rows with face_id 0, or add a subject column."
            )
        if expected_face not in faces:
            raise self._create_no_rows_error(item, f"face {expected_face}", sorted(faces))
        if len(faces) > 1 and any(not key.face and self._has_events(key) for key in keys):
            raise InputError(f"{self._path}: some events name no face; name it in every row.")
        return [key for key in keys if key.face in ("", expected_face)]

    def _has_events(self, key: RowKey) -> bool:
        group = self._file.groups[key]
        return isinstance(group, Intervals) and bool(group.events)

    def _has_aus(self, key: RowKey) -> bool:
        return self._has_events(key) or not isinstance(self._file.groups[key], Intervals)

    def _validate_exclusive(self, item: Item, key: RowKey) -> None:
        """Raise InputError if the rows of `key` match both `item` and another video or face."""
        other_item = self._item_by_key.setdefault(key, item)
        if other_item is item or not self._has_aus(key):
            return
        if key == RowKey():
            self._diagnostics.add_note(
                f"{self._path} names no video, so all its items get all its rows."
            )
        elif other_item.path != item.path or other_item.face_rule != item.face_rule:
            column = "path" if other_item.path != item.path else "subject"
            raise InputError(
                f"{item.location}: the same rows of {self._path} match this item and "
                f"{other_item.location}; add a {column} column that distinguishes them."
            )

    def _validate_linked_videos(self, item: Item) -> None:
        """Raise InputError if an ELAN file links other videos of the manifest, but not `item`."""
        names = self._file.linked_videos
        videos = set().union(*(self._index.find_videos(name, self._path) for name in names))
        if not names or item.path in videos:
            return
        if videos:
            raise InputError(
                f"{item.location}: {self._path} links {min(videos)}, another video of the "
                f"manifest; correct the labels cell, or link {item.path.name} in ELAN too."
            )
        self._diagnostics.add_note(
            f"{self._path} links a video of another name than {item.path.name}, or in another "
            f"directory: {_format_values(names)}. Was it renamed?"
        )

    def _validate_ignored_columns(self) -> None:
        """Raise InputError if an ignored column has the names of videos or subjects."""
        has_subjects = any(key.subject for key in self._file.groups)
        for title, values in self._file.ignored_values.items():
            if len(values) < 2:
                continue
            matches_by_column = {}
            if not self._has_videos:
                matches_by_column["path"] = [
                    value for value in values if self._index.find_videos(value, self._path)
                ]
            if not has_subjects:
                matches_by_column["subject"] = [
                    value for value in values if normalize_subject(value) in self._index.subjects
                ]
            for column, matches in matches_by_column.items():
                # In a file of one video, numbers such as a trial's can equal a name by chance.
                is_shared = len(self._videos) > 1 and not self._has_videos
                if any(is_shared or not value.isdecimal() for value in matches):
                    raise InputError(
                        f"{self._path}: the column {quote_text(title)} contains "
                        f"{quote_text(min(matches))}, a {column} of the manifest; rename it to "
                        f"{column}, or put # before its name to have it ignored."
                    )

    def _create_no_rows_error(self, item: Item, target: str, names: Iterable[str]) -> InputError:
        return InputError(
            f"{item.location}: {self._path} has no rows for {target}, only for "
            f"{_format_values(names)}; correct the name. If the item was coded and shows no AU, "
            "empty its labels cell and write 0 in a facs column. To ignore a column of the label "
            "file, put # before its name."
        )


def _format_values(values: Iterable[str]) -> str:
    """Return the first distinct `values`, quoted, and a count of the others."""
    quoted_values = [quote_text(value) for value in dict.fromkeys(values)]
    return ", ".join(truncate_list(quoted_values, _MAX_LISTED_VALUES))
