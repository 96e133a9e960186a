"""Validate the ZIP archive of an Excel workbook before openpyxl unpacks and parses it."""

import re
import zipfile
from pathlib import Path

from openpyxl.utils import range_boundaries

from fera_dist.datasets.files import parse_xml
from fera_dist.errors import InputError

MAX_UNPACKED_MEGABYTES = 100
MAX_WORKSHEET_ELEMENTS = 5_000_000
MAX_OTHER_ELEMENTS = 500_000
MAX_ARCHIVE_MEMBERS = 1000
MAX_WORKSHEETS = 100
_CELL_DATA_MEMBER = re.compile(r"worksheets/[^/]+$|sharedStrings|calcChain")
_BOM_AND_WHITESPACE = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


class MemberScanner:
    """An XML parser target that counts worksheets and finds cells that would be read as empty.

    ElementTree calls `start`, `data` and `end`. In a worksheet, <c> is a cell, <f> its formula
    and <v> its stored value.
    """

    def __init__(self) -> None:
        self.worksheet_count = 0
        self._merged_ranges: list[str] = []
        self._first_uncomputed_cell = ""
        self._cell_attributes: dict[str, str] = {}
        self._tag = ""
        self._needs_value = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._tag = tag.rpartition("}")[2]
        if self._tag == "c":
            self._cell_attributes = attributes
        elif self._tag == "f":
            # A formula of type "str" can have the empty string as its result.
            self._needs_value = self._cell_attributes.get("t") != "str"
        elif self._tag == "sheet":
            self.worksheet_count += 1
        elif self._tag == "mergeCell":
            self._merged_ranges.append(attributes.get("ref", ""))

    def data(self, _: str) -> None:
        if self._tag == "v":
            self._needs_value = False

    def end(self, tag: str) -> None:
        if self._needs_value and tag.endswith("}c"):
            if not self._first_uncomputed_cell:
                self._first_uncomputed_cell = self._cell_attributes.get("r", "a cell")
            self._needs_value = False

    def validate_cells(self, path: Path, header_line: int) -> None:
        """Raise InputError for a formula without a result, or merged cells below `header_line`."""
        if self._first_uncomputed_cell:
            raise InputError(
                f"{path}: the formula in {self._first_uncomputed_cell} has no stored result; "
                "open the workbook in a spreadsheet and save it."
            )
        for cell_range in self._merged_ranges:
            last_row = range_boundaries(cell_range)[3] or 0
            if last_row > header_line:
                raise InputError(
                    f"{path}: the cells {cell_range} are merged; unmerge them and fill each one."
                )


def scan_archive(path: Path) -> dict[str, MemberScanner]:
    """Enforce the size limits on the workbook at `path`, and scan each XML member, by name."""
    scanner_by_member = {}
    for name, data in _read_xml_members(path).items():
        if name.endswith(".vml"):  # Drawings of comments are often malformed, and never read.
            continue
        scanner = MemberScanner()
        parse_xml(path, data, scanner)
        if scanner.worksheet_count > MAX_WORKSHEETS:
            raise InputError(
                f"{path} is over the limit of {MAX_WORKSHEETS} sheets; keep only the table's."
            )
        scanner_by_member[name] = scanner
    return scanner_by_member


def _read_xml_members(path: Path) -> dict[str, bytes]:
    """Return the content of each XML member of the archive at `path`, by name."""
    data_by_member = {}
    element_counts = {"cell_data": 0, "other": 0}
    element_limits = {"cell_data": MAX_WORKSHEET_ELEMENTS, "other": MAX_OTHER_ELEMENTS}
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        unpacked_bytes = sum(member.file_size for member in members)
        if len(members) > MAX_ARCHIVE_MEMBERS or unpacked_bytes > MAX_UNPACKED_MEGABYTES * 10**6:
            raise InputError(
                f"{path} unpacks to over the limit of {MAX_UNPACKED_MEGABYTES} MB or "
                f'{MAX_ARCHIVE_MEMBERS:,} files; save the table as "CSV UTF-8".'
            )
        for member in members:
            with archive.open(member) as file:
                data = file.read(member.file_size)
            if not data.lstrip(_BOM_AND_WHITESPACE).startswith(b"<"):
                continue
            category = "cell_data" if _CELL_DATA_MEMBER.search(member.filename) else "other"
            # Counting brackets rejects millions of elements at once; parsing them takes seconds.
            element_counts[category] += data.count(b"<") - data.count(b"</")
            if element_counts[category] > element_limits[category]:
                raise InputError(
                    f"{path} is over the limit of {element_limits[category]:,} XML elements; "
                    'save the table as "CSV UTF-8".'
                )
            data_by_member[member.filename] = data
    return data_by_member
