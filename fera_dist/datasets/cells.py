"""Convert between the text of a table cell and its value. An empty cell is NaN: not coded."""

import math
import numbers
import re

from fera_dist.datasets.diagnostics import quote_text
from fera_dist.errors import InputError

MAX_FRAME_NUMBER = 100_000_000
# Spaces of every width, and the zero-width characters that pasted text can contain.
_WHITESPACE = (
    "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\u200e\u200f\u2060\ufeff"
)
_FULL_WIDTH_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\s]")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
_CLOCK_TIME = re.compile(r"(?:(\d{1,3}):)?(\d{1,3}):([0-5]\d(?:[.,]\d+)?)", re.ASCII)
_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "yes", "y", "x", "present", "active", "on"), 1.0),
    **dict.fromkeys(("false", "no", "n", "absent", "inactive", "off"), 0.0),
}


def escape_cell(text: str) -> str:
    """Prefix `text` with ' if a spreadsheet would run it as a formula.

    `normalize_cell` removes the prefix. The CSV writer must still quote the result.

    >>> escape_cell("clips/a.mp4"), escape_cell("=1+2")
    ('clips/a.mp4', "'=1+2")
    """
    return "'" + text if _FORMULA_PREFIX.match(text) else text


def normalize_cell(cell: str) -> str:
    """Return `cell` without surrounding whitespace or the prefix that `escape_cell` adds."""
    text = cell.strip(_WHITESPACE)
    is_escaped = text.startswith("'") and _FORMULA_PREFIX.match(text, 1)
    return text[1:] if is_escaped else text


def format_cell(value: object) -> str:
    """Return the text that a CSV file would have for `value` from a workbook or data frame."""
    if value is None:
        return ""
    if isinstance(value, numbers.Integral) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    return str(value)


def parse_number(text: str) -> float:
    """Parse `text` as a finite number with a decimal point or comma. Return NaN on failure."""
    if not text.isascii():
        text = text.translate(_FULL_WIDTH_TO_ASCII)
    if not _NUMBER.fullmatch(text):
        return math.nan
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else math.nan


def parse_presence(text: str) -> float:
    """Parse `text` as 0 or 1. Return NaN if it is empty."""
    value = parse_number(text)
    if text and value not in (0, 1):
        raise InputError(f"{quote_text(text)} is not 0 or 1; leave the cell empty for not coded.")
    return value


def parse_intensity(text: str) -> float:
    """Parse `text` as a number from 0 to 5. Return NaN if it is empty."""
    value = parse_number(text)
    if text and not 0 <= value <= 5:
        raise InputError(
            f"{quote_text(text)} is not an intensity from 0 to 5; leave the cell empty for not "
            "coded."
        )
    return value


def parse_boolean(text: str) -> bool | None:
    """Return the value of 0, 1 or a word such as yes or no, and None for any other `text`."""
    value = _BOOLEAN_WORDS.get(text.lower(), parse_number(text))
    return bool(value) if value in (0, 1) else None


def parse_flag(text: str) -> float:
    """Parse `text` as 0, 1 or a word such as yes or no. Return NaN if it is empty."""
    if text.lower() in _BOOLEAN_WORDS:
        return _BOOLEAN_WORDS[text.lower()]
    return parse_presence(text)


def parse_frame_number(text: str) -> float:
    """Parse `text` as a whole number from 0 to the maximum frame number."""
    value = parse_number(text)
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):  # The separator may group thousands.
        raise InputError(f"{quote_text(text)} is ambiguous; write frame numbers with digits only.")
    if not (0 <= value <= MAX_FRAME_NUMBER and value.is_integer()):
        raise InputError(
            f"{quote_text(text)} is not a whole number from 0 to {MAX_FRAME_NUMBER:,}."
        )
    return value


def parse_seconds(text: str) -> float:
    """Return the seconds in `text`, such as `12.5`, `12,5`, `1:02.5` or `0:01:02.5`."""
    if match := _CLOCK_TIME.fullmatch(text):
        return int(match[1] or 0) * 3600 + int(match[2]) * 60 + parse_number(match[3])
    seconds = parse_number(text)
    if math.isnan(seconds) or seconds < 0:
        raise InputError(
            f"{quote_text(text)} is not a time; write seconds (62.5) or h:mm:ss (0:01:02.5)."
        )
    return seconds
