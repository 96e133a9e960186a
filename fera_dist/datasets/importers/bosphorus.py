"""Bosphorus: photos, and one file that lists their FACS codes."""

import re

from fera_dist.datasets.aus import parse_facs
from fera_dist.datasets.importers.file_index import IMAGE_SUFFIX, FileIndex
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.parsing import read_lines
from fera_dist.errors import InputError

_PHOTO_PATTERN = rf"(bs\d{{3}}_[^/]+){IMAGE_SUFFIX}"
_EXCLUDED_POSE = re.compile("_(cr|yr|pr_u|pr_d)_")
_SIDE_PREFIX = re.compile(r"(^|\+)\s*[A-Za-z](?=\d)")


def _read_code_list(index: FileIndex) -> dict[str, list[tuple[str, str]]]:
    """Return (location, FACS code text) for each line of facscodes.lst, by photo key."""
    path = index.require_file(r"(facscodes)\.lst", "facscodes", "facscodes.lst")
    entries_by_key: dict[str, list[tuple[str, str]]] = {}
    for line_number, line in read_lines(path):
        name, separator, code_text = line.partition("->")
        if separator:
            key = re.sub(r"\.\w{3}$", "", name.strip().lower())
            entry = (f"{path}, line {line_number}", re.sub(r"^\W+", "", code_text))
            entries_by_key.setdefault(key, []).append(entry)
    return entries_by_key


def _read_item(index: FileIndex, key: str) -> ImportedItem | None:
    """Return the photo `key`, or None if its pose is far from frontal."""
    if _EXCLUDED_POSE.search(key):
        index.add_note("Skipped, with a large head rotation", key)
        return None
    item = ImportedItem(index.require_file(_PHOTO_PATTERN, key, "photo"), subject=key[:5])
    entries = index.compute_once(_read_code_list).get(key)
    if not entries:
        return item
    if len({code_text for _, code_text in entries}) > 1:
        last_location, _ = entries[-1]
        raise InputError(f"{last_location}: the photo is listed twice, with different codes.")
    location, code_text = entries[0]
    try:
        item.photo_code = parse_facs(_SIDE_PREFIX.sub(r"\1", code_text))
    except InputError as error:
        raise InputError(f"{location}: {error}") from None
    item.is_neutral = not item.photo_code
    return item


BOSPHORUS = Layout(
    name="bosphorus",
    subject_prefix="bosphorus",
    item_pattern=_PHOTO_PATTERN,
    example_path="bs000/bs000_LFAU_12LW_0.png",
    read_item=_read_item,
    conventions=("A unilateral AU is present. A photo coded 0 is marked neutral.",),
)
