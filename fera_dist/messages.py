"""Phrases that messages and reports share."""

from collections.abc import Iterable, Sequence


def truncate_list(values: Sequence[str], max_count: int) -> list[str]:
    """Return the first `max_count` of `values`, followed by a count of any others.

    >>> truncate_list(["a", "b", "c"], 1)
    ['a', 'and 2 more']
    """
    if len(values) <= max_count:
        return list(values)
    return [*values[:max_count], f"and {len(values) - max_count:,} more"]


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1.

    >>> format_count(1, "frame"), format_count(1200, "frame")
    ('1 frame', '1,200 frames')
    """
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(values: Iterable[object], conjunction: str = "and") -> str:
    """Return `values` separated by commas, with `conjunction` before the last.

    >>> format_list([1]), format_list([1, 2, 3], "or")
    ('1', '1, 2 or 3')
    """
    texts = [str(value) for value in values]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {conjunction} {texts[-1]}"
