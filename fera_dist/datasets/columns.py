"""Match a table's header to the known column names, and report probable typing errors."""

from collections.abc import Collection
from difflib import SequenceMatcher

from fera_dist.datasets.aus import is_similar_to_au, parse_au_name, validate_unsided_name
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.tables import Table
from fera_dist.errors import InputError

# Legitimate column names that differ from a known name by one or two letters.
_SIMILAR_NAMES = {"race", "pace", "facs", "folder", "motion", "old", "code", "coder", "coded_by"}
_MAX_COMPARED_CHARACTERS = 20
_MIN_SIMILARITY = 0.75


def find_columns(
    table: Table,
    known_names: Collection[str],
    diagnostics: Diagnostics,
    skipped_indices: Collection[int] = (),
) -> dict[str, int]:
    """Return the index of each column of `table` in `known_names`, where "AU" means any AU.

    Every other column is reported to `diagnostics`, unless it is in `skipped_indices`.
    """
    names = table.column_names
    accepts_aus = "AU" in known_names
    missing_names = [name for name in known_names if name not in names and name != "AU"]
    index_by_name: dict[str, int] = {}
    ignored_titles = []
    prefix = f"{table.header_location}: the column"
    for index, (name, title) in enumerate(zip(names, table.header, strict=True)):
        if index in skipped_indices:
            continue
        if accepts_aus:
            try:
                validate_unsided_name(title, table.header)
            except InputError as error:
                diagnostics.add_error(f"{prefix} {error}")
                continue
        if name in index_by_name:
            first_title = table.header[index_by_name[name]]
            diagnostics.add_error(
                f"{prefix} {quote_text(title)} repeats {quote_text(first_title)}; keep one."
            )
        elif name in known_names or (accepts_aus and parse_au_name(name)):
            index_by_name[name] = index
        elif suggestion := _find_intended_name(name, missing_names, accepts_aus):
            diagnostics.add_error(
                f"{prefix} {quote_text(title)} looks like {suggestion} mistyped; correct it, or "
                "put # before its name to have it ignored."
            )
        else:
            ignored_titles.append(quote_text(title) if name else f"number {index + 1} (no name)")
    if ignored_titles:
        diagnostics.add_note(f"Ignored columns: {', '.join(ignored_titles)}.")
    return index_by_name


def _find_intended_name(name: str, missing_names: list[str], accepts_aus: bool) -> str | None:
    """Return a description of the column that `name` probably misspells, or None."""
    if accepts_aus and (is_similar_to_au(name) or name.isdigit()):
        return "an AU (AU12, or AU12_r for intensity)"
    if name in _SIMILAR_NAMES or name.startswith("#") or len(name) > _MAX_COMPARED_CHARACTERS:
        return None
    for missing_name in missing_names:
        is_anagram = sorted(name) == sorted(missing_name)
        if is_anagram or SequenceMatcher(None, name, missing_name).ratio() >= _MIN_SIMILARITY:
            return repr(missing_name)
    return None
