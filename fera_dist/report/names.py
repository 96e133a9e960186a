"""Formatting the names of users' datasets, subjects and files for display."""

import re
from collections.abc import Sequence

from fera_dist.output.results_json import VariantRecord

# Control characters, lone surrogates and marks that reorder the text around them.
_UNPRINTABLE_PATTERN = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_DIRECTORY_PATTERN = re.compile(r"(?<![^\s=(])(?:[A-Za-z]:|~)?[\\/](?:(?:(?!, )[^\\/])*[\\/])+")
_SPLIT_DESCRIPTIONS = {
    "person_independent": "person-independent",
    "person_specific": "person-specific (these subjects were trained on)",
    "overall": "overall (person-independent and person-specific pooled)",
}


def format_split_name(dataset_name: str, split: str) -> str:
    """Return the short name of `split` of a dataset, for a plot or a column."""
    return f"{dataset_name}, {split.replace('_', '-')}"


def format_split_title(dataset_name: str, split: str) -> str:
    """Return the name of `split` of a dataset with its definition, for a table's title."""
    return f"{dataset_name}, {_SPLIT_DESCRIPTIONS[split]}"


def sanitize_text(text: object) -> str:
    r"""Return `text` with escapes for the characters that control a terminal or break XML.

    >>> print(sanitize_text("a\x1b[2Jb\n"))
    a\x1b[2Jb\n
    """
    return _UNPRINTABLE_PATTERN.sub(
        lambda match: match[0].encode("unicode_escape").decode(), str(text)
    )


def shorten_text(text: str, max_length: int) -> str:
    """Cut the middle out of `text` to fit `max_length`; names often differ only at the end.

    >>> shorten_text("participant-0001", 9)
    'part…0001'
    """
    if len(text) <= max_length:
        return text
    prefix_length = max_length // 2
    suffix_length = (max_length - 1) // 2
    return f"{text[:prefix_length]}…{text[-suffix_length:]}"


def get_file_name(path: str) -> str:
    r"""Return the last component of `path`, which may come from any operating system.

    >>> get_file_name("/home/ann/a.mp4"), get_file_name("D:\\study\\frames\\")
    ('a.mp4', 'frames')
    """
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]


def strip_directories(text: str) -> str:
    """Cut each absolute path in `text` to its file name, since directories can identify people.

    >>> strip_directories("Left out: /home/Ann Lee/a.mp4, clips/b.mp4.")
    'Left out: a.mp4, clips/b.mp4.'
    """
    return _DIRECTORY_PATTERN.sub("", text)


def get_variant_titles(variants: Sequence[VariantRecord]) -> dict[str, str]:
    """Map the name of each of `variants` to a title that starts with its directory's number."""
    return {
        variant["name"]: f"{number}. {strip_directories(variant['name'])}"
        for number, variant in enumerate(variants, 1)
    }
