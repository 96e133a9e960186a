"""Parse the names of Action Units, and FACS strings such as `1+2+5B+L12`."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable

from fera_dist.datasets import cells
from fera_dist.datasets.diagnostics import quote_text
from fera_dist.errors import InputError

FACSCode = dict[str, float]
"""The AUs that are present, each with its intensity from 1 to 5, or NaN if it has none."""

FLAGS = ("speech", "apex", "neutral")
INTENSITY_BY_LETTER = {letter: float(intensity) for intensity, letter in enumerate("ABCDE", 1)}
_AU_NAME = re.compile(r"AU[ _-]?0{0,2}([1-9][0-9]?)(?:[ _]([RC]))?")
_FACS_TERM = re.compile(r"[LRUATBM]?(?:AU|AD)?[LRUATBM]?0?([1-9][0-9]?)([A-E])?[LR]?")
_NUMBER = r"([0-9]{1,4})"
_SIDE = r"(?:l|r|lt|rt|left|right)"
_SIDED_NAME = re.compile(
    rf"(?:unilateral)?(?:{_SIDE}au{_NUMBER}|au{_SIDE}{_NUMBER}|au{_NUMBER}{_SIDE})"
    r"(?:side|intensity|[rc])?"
)


def parse_au_name(text: str) -> str | None:
    """Return `normalize_au_name(text)`, or None if `text` is not the name of an AU."""
    match = _AU_NAME.fullmatch(" ".join(text.upper().split()))
    if match is None:
        return None
    suffix = "_r" if match[2] == "R" else ""
    return f"AU{int(match[1]):02d}{suffix}"


def normalize_au_name(text: str) -> str:
    """Return the canonical name of the AU presence (`AU01`) or intensity (`AU01_r`) in `text`.

    >>> normalize_au_name("au 1"), normalize_au_name("AU12_r"), normalize_au_name("AU12_c")
    ('AU01', 'AU12_r', 'AU12')
    """
    if name := parse_au_name(text):
        return name
    raise InputError(
        f"{quote_text(text)} is not an Action Unit; write AU1 to AU99, or AU12_r for an intensity."
    )


def is_similar_to_au(text: str) -> bool:
    """Return whether `text` starts like an AU name, allowing for common typing errors."""
    return bool(re.match(r"([lr]?a\.?u\.?|ua|action.?unit)[\W_]*[oil]?\d", text, re.IGNORECASE))


def validate_unsided_name(title: str, all_titles: Iterable[str]) -> None:
    """Raise InputError if the column or tier `title` may denote one side of an AU.

    The suffix `_r` is an intensity only in lower case, and if `all_titles` has no `_l` counterpart.
    """
    compact_title = _remove_punctuation(title)
    match = _SIDED_NAME.fullmatch(compact_title)
    if not match or title.startswith("#"):
        return
    au = f"AU{int(match[1] or match[2] or match[3]):02d}"
    if parse_au_name(title) == f"{au}_r":
        left_title = compact_title[:-1] + "l"
        if title.rstrip().endswith("r") and left_title not in map(_remove_punctuation, all_titles):
            return
        meaning = f"could be the right side of {au} or its intensity"
    else:
        meaning = f"is one side of {au}, or a mistyped name"
    raise InputError(
        f"{quote_text(title)} {meaning}. Merge the sides into {au}, which is present if either "
        f"side is. Name an intensity {au}_r, in lower case and with no {au}_l beside it. A name "
        "that starts with # is ignored."
    )


def _remove_punctuation(title: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", title).casefold())


def get_label_parser(label_name: str) -> Callable[[str], float]:
    """Return the function that parses a cell of the column `label_name`."""
    if label_name in FLAGS:
        return cells.parse_flag
    return cells.parse_intensity if label_name.endswith("_r") else cells.parse_presence


def parse_facs(text: str) -> FACSCode:
    """Parse the FACS string `text`. `0` is a neutral face; of two sides, the stronger counts.

    >>> parse_facs("1+5B+L12A+R12C")
    {'AU01': nan, 'AU05': 2.0, 'AU12': 3.0}
    """
    code: FACSCode = {}
    normalized_text = re.sub(r"(AU|AD) ", r"\1", " ".join(text.upper().split()))
    if normalized_text in ("0", "AU0"):
        return code
    for term in re.split(r" ?[+,;] ?| ", normalized_text):
        match = _FACS_TERM.fullmatch(term)
        if match is None:
            message = f"{quote_text(text)} is not a FACS string such as 1+2+5B+L12, or 0 for no AU."
            if re.fullmatch(r"\d[.,]\d+E\+\d+", normalized_text):
                message += " A spreadsheet converted it to a number; format it as text."
            raise InputError(message)
        au = f"AU{int(match[1]):02d}"
        intensity = INTENSITY_BY_LETTER.get(match[2], math.nan)
        if math.isnan(code.get(au, math.nan)) or intensity > code[au]:
            code[au] = intensity
    return code


def get_label_names(codes: Iterable[FACSCode]) -> set[str]:
    """Return the AUs in `codes`, and the `_r` name of each AU that has an intensity in any."""
    label_names = set()
    for code in codes:
        for au, intensity in code.items():
            label_names.add(au)
            if not math.isnan(intensity):
                label_names.add(f"{au}_r")
    return label_names


def get_label_value(code: FACSCode, label_name: str) -> float:
    """Return the value of `label_name` in `code`, assuming that the coder looked for that AU."""
    if label_name.endswith("_r"):
        return code.get(label_name.removesuffix("_r"), 0.0)
    return float(label_name in code)
