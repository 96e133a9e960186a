"""Printing errors, with the Python keywords in them replaced by command-line flags."""

import re
import sys
from collections.abc import Iterable

_FLAG_KEYWORDS = (
    "cluster|events|face_id|faces|format|frame|out|overlay|overwrite|path|scheduler|store|summary"
    "|unused_for|workers"
)
_KEYWORD_PATTERN = re.compile(rf'`({_FLAG_KEYWORDS})="?([^`"]*)"?`')


def convert_keywords_to_flags(message: str) -> str:
    """Return `message` with each keyword argument in backticks written as its flag.

    >>> convert_keywords_to_flags('Add `overwrite=True` or `format="csv"`, or drop `face_id=`.')
    'Add --overwrite or --format csv, or drop --face-id.'
    """

    def format_flag(match: re.Match[str]) -> str:
        flag = f"--{match[1].replace('_', '-')}"
        return flag if match[2] in ("", "True") else f"{flag} {match[2]}"

    return _KEYWORD_PATTERN.sub(format_flag, message)


def exit_on_errors(messages: Iterable[str]) -> None:
    """Print each of `messages` to standard error and exit with code 1, if there are any."""
    lines = [f"Error: {convert_keywords_to_flags(message)}" for message in messages]
    if lines:
        print(*lines, sep="\n", file=sys.stderr)
        sys.exit(1)
