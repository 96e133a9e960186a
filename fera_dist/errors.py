"""Errors that users can act on. The command line prints them without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class FeraError(Exception):
    """An error whose message names the cause and the remedy."""


class InputError(FeraError, ValueError):
    """A setting, table, label or array is invalid."""


class MediaError(InputError):
    """One video, image sequence or photo cannot be read. Other files are unaffected."""


class SetupError(FeraError):
    """The host, the store or the cluster lacks something that the command needs."""


@dataclass(frozen=True)
class ItemError:
    """The `message` of an `InputError` that concerns only the item or input called `name`."""

    name: str
    message: str


def list_error_messages(errors: Iterable[ItemError]) -> list[str]:
    """Return the distinct messages of `errors`, in order."""
    return list(dict.fromkeys(error.message for error in errors))


def format_unknown_name(category: str, name: object, known_names: Iterable[str]) -> str:
    """Return the message for a `name` of a `category` that is not among `known_names`.

    >>> format_unknown_name("setting", "fold", ["folds", "rows"])
    "Unknown setting 'fold'; did you mean 'folds'?"
    """
    name_by_lower_case = {known_name.lower(): known_name for known_name in known_names}
    if matches := get_close_matches(str(name).lower(), name_by_lower_case, 1):
        return f"Unknown {category} {name!r}; did you mean {name_by_lower_case[matches[0]]!r}?"
    return f"Unknown {category} {name!r}; use one of {', '.join(name_by_lower_case.values())}."
