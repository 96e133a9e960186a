"""Parse the rows of a manifest into items, without reading their label files."""

import math
import os
import unicodedata
from collections.abc import Callable
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import Any, get_args

from fera_dist.datasets import cells
from fera_dist.datasets.aus import get_label_parser, parse_au_name, parse_facs
from fera_dist.datasets.coded_aus import PendingItem
from fera_dist.datasets.columns import find_columns
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.intervals import parse_spans
from fera_dist.datasets.items import FaceRule, Item
from fera_dist.datasets.own_features import FEATURE_COLUMN_PREFIX
from fera_dist.datasets.tables import Table
from fera_dist.errors import InputError

_MEDIA_COLUMNS = ("path", "subject", "neutral", "face", "fps", "landmarks")
_LABEL_COLUMNS = ("AU", "emotion", "fold", "labels", "facs", "coded", "coded_aus")
_PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "#ref!", "#value!", "#name?"}


class ManifestRowParser:
    """Collects in `pending_items` the rows of a manifest whose paths are relative to `directory`.

    `training` and `labels` are the arguments of `read_manifest`.
    """

    def __init__(
        self, directory: Path, diagnostics: Diagnostics, *, training: bool, labels: bool
    ) -> None:
        self.pending_items: list[PendingItem] = []
        self._directory = directory
        self._diagnostics = diagnostics
        self._is_training = training
        self._reads_labels = training or labels
        self._index_file_names = cache(_index_file_names)
        self._parser_by_column: dict[str, Callable[[str], Any]] = {
            "path": self._resolve_existing_path if training else self._resolve_path,
            "subject": _parse_subject,
            "emotion": _parse_emotion,
            "fold": _parse_category,
            "neutral": lambda text: cells.parse_flag(text) == 1,
            "face": _parse_face_rule,
            "fps": _parse_frame_rate,
            "landmarks": self._resolve_existing_path,
            "labels": self._resolve_existing_path,
            "facs": parse_facs,
            "coded": cache(parse_spans),
            "coded_aus": cache(lambda text: tuple(sorted(parse_facs(text)))),
        }

    def parse_table(self, table: Table) -> None:
        """Append an item for each row of `table`. Earlier items remain if a later row raises."""
        index_by_name = self._find_columns(table)
        for name in index_by_name:
            if name.startswith(FEATURE_COLUMN_PREFIX):
                self._parser_by_column[name] = self._resolve_existing_path
            elif parse_au_name(name):
                self._parser_by_column[name] = _create_au_parser(name)
        for line, row in table.rows:
            text_by_column = {
                name: text
                for name, index in index_by_name.items()
                if (text := cells.normalize_cell(row[index]))
            }
            if pending_item := self._parse_row(text_by_column, table.format_location(line)):
                self.pending_items.append(pending_item)
        if not self.pending_items and not self._diagnostics:
            raise InputError(f"{table.name} lists no items; add a row for each video or photo.")

    def _find_columns(self, table: Table) -> dict[str, int]:
        """Return the index of each column of `table` to be read, and check the required ones."""
        known_names = list(_MEDIA_COLUMNS)
        known_names += [
            name for name in table.column_names if name.startswith(FEATURE_COLUMN_PREFIX)
        ]
        if self._reads_labels:
            known_names += _LABEL_COLUMNS
        index_by_name = find_columns(table, known_names, self._diagnostics)
        if "path" not in index_by_name:
            raise InputError(f"{table.header_location}: no column 'path'; add one.")
        if self._is_training and "subject" not in index_by_name:
            self._diagnostics.add_error(
                f"{table.header_location}: no column 'subject'; add one that identifies the "
                "subject of each item."
            )
        return index_by_name

    def _parse_row(self, text_by_column: dict[str, str], location: str) -> PendingItem | None:
        """Return the item for the non-empty cells `text_by_column`, or None if it has no path."""
        fields = {}
        for name, text in text_by_column.items():
            try:
                fields[name] = self._parser_by_column[name](text)
            except InputError as error:
                self._diagnostics.add_error(f"{location}, column {name}: {error}")
        if "path" not in text_by_column:
            self._diagnostics.add_error(
                f"{location}: the path is empty; fill it in, or delete the row."
            )
            return None

        # Substitute for invalid cells, so that each causes only one error.
        invalid_columns = text_by_column.keys() - fields.keys()
        if "labels" in invalid_columns:
            fields.pop("coded", None)
        if "coded" in text_by_column and "coded" not in fields:
            fields["coded"] = ((0, math.inf),)
        if "path" in invalid_columns:
            fields["path"] = self._resolve_path(text_by_column["path"])

        au_columns = [name for name in fields if name.startswith("AU")]
        aus = tuple(sorted(fields.pop(name) for name in au_columns))
        feature_columns = sorted(name for name in fields if name.startswith(FEATURE_COLUMN_PREFIX))
        features = tuple(
            (name.removeprefix(FEATURE_COLUMN_PREFIX), fields.pop(name)) for name in feature_columns
        )
        facs_code = fields.pop("facs", None)
        item = Item(text_by_column["path"], location=location, aus=aus, features=features, **fields)
        return PendingItem(item, facs_code)

    def _resolve_path(self, text: str) -> Path:
        """Return the absolute path for the cell `text`, which may contain backslashes."""
        name = text.replace("\\", "/").replace("\0", "\ufffd")
        if not name.isascii():
            # macOS stores accented letters decomposed (NFD), and keyboards compose them (NFC).
            spellings = (name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD")))
            for spelling in spellings:
                if os.access(self._directory / spelling, os.F_OK):
                    name = spelling
                    break
        return Path(os.path.normpath(self._directory / name))

    def _resolve_existing_path(self, text: str) -> Path:
        """Like `_resolve_path`, but raise InputError with a hint if the path does not exist."""
        path = self._resolve_path(text)
        if os.access(path, os.F_OK):  # Path.exists would raise for a name that is too long.
            return path
        if os.name != "nt" and PureWindowsPath(text).drive:
            hint = "it names a Windows drive, so make it relative to the manifest"
        elif similar_name := self._index_file_names(path.parent).get(_fold_case(path.name)):
            hint = f"the file there is spelled {quote_text(similar_name)}"
        else:
            hint = f"paths are relative to {self._directory}"
        raise InputError(f"{quote_text(text)} does not exist; {hint}.")


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _index_file_names(directory: Path) -> dict[str, str]:
    """Return the names in `directory` by their case-folded forms, or {} if it is unreadable."""
    try:
        return {_fold_case(path.name): path.name for path in directory.iterdir()}
    except OSError, ValueError:
        return {}


def _create_au_parser(label_name: str) -> Callable[[str], tuple[str, float]]:
    """Return a function from a cell to `(label_name, value)`.

    It is cached, so that thousands of items share a few tuples.
    """
    parse_value = get_label_parser(label_name)
    return cache(lambda text: (label_name, parse_value(text)))


def _parse_name(text: str) -> str:
    """Return `text` with single spaces. Reject a placeholder for a missing value."""
    if text.lower() in _PLACEHOLDERS:
        raise InputError(f"{quote_text(text)} looks like a missing value; leave the cell empty.")
    return " ".join(text.split())


def _parse_subject(text: str) -> str:
    if text in ("NA", "Na", "Nan"):  # These can be initials or names.
        return text
    return _parse_name(text)


def _parse_emotion(text: str) -> str:
    if text.lower() == "none":
        return "none"
    return _parse_category(text.rstrip(".") or text)


def _parse_category(text: str) -> str:
    """Return the canonical name of a fold or emotion: an integer's digits, or case-folded text."""
    value = cells.parse_number(text)
    return str(int(value)) if value.is_integer() else _fold_case(_parse_name(text))


def _parse_face_rule(text: str) -> str:
    if text.lower() not in get_args(FaceRule):
        raise InputError(f"{quote_text(text)} is not one of {', '.join(get_args(FaceRule))}.")
    return text.lower()


def _parse_frame_rate(text: str) -> float:
    frame_rate = cells.parse_number(text)
    if not 0.01 <= frame_rate <= 10_000:
        raise InputError(
            f"{quote_text(text)} is not a number of frames per second from 0.01 to 10000."
        )
    return frame_rate
