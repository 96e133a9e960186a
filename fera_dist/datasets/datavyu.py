"""Datavyu's CSV export: a group of columns for each variable, with times in milliseconds."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fera_dist.datasets import cells
from fera_dist.datasets.aus import is_similar_to_au
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.intervals import Intervals, create_span
from fera_dist.datasets.items import RowKey
from fera_dist.datasets.row_keys import KeyColumns, LabelFile, get_cell
from fera_dist.datasets.tables import Table, normalize_column_name
from fera_dist.datasets.tiers import FACS_TIERS, TierReader, get_tier_name
from fera_dist.errors import InputError

_TIME_FIELDS = ("onset", "offset")
_UNUSED_FIELDS = ("ordinal", *_TIME_FIELDS, "comment", "comments", "note", "notes", "coder")
_TIMESTAMP = re.compile(r"(\d\d:\d\d:\d\d):(\d{3})", re.ASCII)
_EMPTY_CODE = re.compile(r"<\w+>")  # Datavyu shows a code without a value as <name>.


@dataclass
class _Tier:
    """The columns of one tier: a whole variable, or one of its codes that is named like a tier."""

    title: str
    time_indices: list[int]
    value_indices: list[int] = field(default_factory=list)
    intensity_index: int | None = None
    requires_value: bool = False


def matches_header(names: Sequence[str]) -> bool:
    """Return whether `names` is the header of a Datavyu export."""
    return any(name.endswith(".onset") for name in names) and not {"frame", "onset"} & set(names)


def read_datavyu(table: Table, diagnostics: Diagnostics) -> LabelFile[Intervals]:
    """Parse the Datavyu export `table`, and group its cells by video, subject and face."""
    tiers = _find_tiers(table)
    reader = TierReader(table.name, [tier.title for tier in tiers], "first_stream", diagnostics)
    tiers = [tier for tier in tiers if tier.title in reader.names]
    key_columns = KeyColumns.from_table(table)
    keys = set()
    for line, row in table.rows:
        key = key_columns.read_key(row)
        keys.add(key)
        for tier in tiers:
            location = f"{table.format_location(line)}, {quote_text(tier.title)}"
            with diagnostics.collect_errors(location):
                _add_cell(reader, key, tier, row, location)
    for key in keys or [RowKey()]:
        for tier in tiers:
            reader.declare_tier(key, reader.names[tier.title])
    return LabelFile(reader.get_groups())


def _find_tiers(table: Table) -> list[_Tier]:
    """Group the columns of `table`, which are named `variable.code`, into tiers."""
    indices_by_variable: dict[str, dict[str, int]] = defaultdict(dict)
    for index, cell in enumerate(table.header):
        variable, _, code = cell.rpartition(".")
        if variable and not variable.startswith("#"):
            indices_by_variable[variable][code] = index
    tiers = []
    for variable, index_by_code in indices_by_variable.items():
        index_by_name = {
            normalize_column_name(code): index for code, index in index_by_code.items()
        }
        if not set(_TIME_FIELDS) <= index_by_name.keys():
            raise InputError(
                f"{table.header_location}: the variable {quote_text(variable)} needs the columns "
                f"{variable}.onset and {variable}.offset."
            )
        time_indices = [index_by_name[name] for name in _TIME_FIELDS]
        intensity_index = index_by_name.get("intensity")
        codes = [
            code
            for code in index_by_code
            if normalize_column_name(code) not in (*_UNUSED_FIELDS, "intensity")
        ]
        tier_codes = [code for code in codes if get_tier_name(code) or is_similar_to_au(code)]
        if tier_codes and get_tier_name(variable) in (None, *FACS_TIERS):
            tiers += [
                _Tier(
                    code, time_indices, [index_by_code[code]], intensity_index, requires_value=True
                )
                for code in tier_codes
            ]
        else:
            value_indices = [index_by_code[code] for code in codes]
            tiers.append(_Tier(variable, time_indices, value_indices, intensity_index))
    return tiers


def _add_cell(reader: TierReader, key: RowKey, tier: _Tier, row: list[str], location: str) -> None:
    """Add to `reader` the Datavyu cell of `tier` in `row`, if there is one."""
    times = [get_cell(row, index) for index in tier.time_indices]
    values = [_read_code(row, index) for index in tier.value_indices]
    if not any(times) and not any(values):  # The variable has fewer cells than the longest one.
        return
    if tier.requires_value and not any(values):
        raise InputError("the code is empty; write 1 or 0, or a FACS string for a code named au.")
    span = create_span(*map(_parse_time, times))
    intensity = _read_code(row, tier.intensity_index)
    reader.add_annotation(key, reader.names[tier.title], span, values, location, intensity)


def _read_code(row: list[str], index: int | None) -> str:
    text = get_cell(row, index)
    return "" if _EMPTY_CODE.fullmatch(text) else text


def _parse_time(text: str) -> float:
    """Return the seconds of `text`, which is in milliseconds or hh:mm:ss:mmm."""
    if match := _TIMESTAMP.fullmatch(text):
        return cells.parse_seconds(f"{match[1]}.{match[2]}")
    if not re.fullmatch(r"[0-9]{1,12}([.,]00?)?", text):
        raise InputError(
            f"{quote_text(text)} is not a whole number of milliseconds or hh:mm:ss:mmm."
        )
    return cells.parse_number(text) / 1000
