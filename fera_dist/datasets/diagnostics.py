"""Collect input errors, so that a user can correct all of them after one attempt."""

from collections.abc import Iterator
from contextlib import contextmanager

from fera_dist.errors import InputError

MAX_LISTED_ERRORS = 1000
_MAX_QUOTED_CHARACTERS = 200


class MultipleInputErrors(InputError):
    """Several errors in one message. Each of `errors` names its own location."""

    errors: tuple[str, ...] = ()


class Diagnostics:
    """Distinct error messages and informational notes, in the order in which they were added.

    The length is the number of errors. Errors beyond `MAX_LISTED_ERRORS` are only counted.
    """

    def __init__(self) -> None:
        self._errors: dict[str, None] = {}
        self._unlisted_count = 0
        self._notes: dict[str, None] = {}

    def __len__(self) -> int:
        return len(self._errors) + self._unlisted_count

    @property
    def errors(self) -> tuple[str, ...]:
        """The listed errors, followed by a count of any others."""
        if self._unlisted_count:
            return (*self._errors, f"... and {self._unlisted_count:,} more.")
        return tuple(self._errors)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self._notes)

    def add_error(self, message: str) -> None:
        if len(self._errors) < MAX_LISTED_ERRORS:
            self._errors[message] = None
        elif message not in self._errors:
            self._unlisted_count += 1

    def add_note(self, message: str) -> None:
        self._notes[message] = None

    def add_diagnostics(self, other: Diagnostics) -> None:
        """Add the errors and notes of `other`."""
        for message in other._errors:
            self.add_error(message)
        self._unlisted_count += other._unlisted_count
        self._notes |= other._notes

    @contextmanager
    def collect_errors(self, location: str = "") -> Iterator[None]:
        """Suppress an InputError raised in the block, and add it with the prefix `location`."""
        try:
            yield
        except MultipleInputErrors as error:
            for message in error.errors:
                self.add_error(message)
        except InputError as error:
            self.add_error(f"{location}: {error}" if location else str(error))

    def raise_errors(self, source_name: str) -> None:
        """Raise one InputError that lists the errors of `source_name`, if there are any."""
        if len(self) == 1:
            raise InputError(self.errors[0])
        if self:
            heading = f"{source_name} has {len(self):,} problems:"
            error = MultipleInputErrors("\n  ".join([heading, *self.errors]))
            error.errors = self.errors
            raise error


def quote_text(text: str) -> str:
    """Quote a user's `text` for a message, truncated and with control characters escaped."""
    if len(text) > _MAX_QUOTED_CHARACTERS:
        text = text[: _MAX_QUOTED_CHARACTERS - 3] + "..."
    return repr(text)
