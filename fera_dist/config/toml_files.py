"""Read the TOML files that users write, and format their validation errors."""

import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fera_dist.errors import InputError

MAX_FILE_BYTES = 2**20
_MAX_VALUE_CHARACTERS = 80

# One element of pydantic's `ValidationError.errors()`, with the keys type, loc, msg and input.
type FieldError = Mapping[str, Any]


def read_toml(path: Path, hint: str, *, description: str = "file") -> dict[str, Any]:
    """Return the table in the UTF-8 TOML file at `path`, which may have any line ending and a BOM.

    Error messages call the file `description`, such as "cluster file". The sentence `hint` ends
    the message for a file that cannot be read or parsed.
    """
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the {description} {path}: {error.strerror}. {hint}"
        ) from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{path} is too large (over {MAX_FILE_BYTES:,} bytes); is it the right {description}?"
        )
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save the {description} as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write one setting a line, put text in straight "
            "quotes, write paths with / and decimals with a point, and retype any non-breaking "
            f"space. {hint}"
        ) from None


def format_validation_error(
    error: ValidationError,
    format_special_case: Callable[[FieldError], str | None],
    *,
    hide_credentials: bool = False,
) -> str:
    """Return one sentence for each distinct field error in `error`, joined by spaces.

    `format_special_case` returns the sentence for a field error, or None for the default, which
    names the field, its value and the reason. It must handle the type "extra_forbidden", whose
    value may be a secret. `hide_credentials` masks the part of each value that precedes an "@".
    """
    field_errors = error.errors()
    messages = []
    for field_error in field_errors:
        if (message := format_special_case(field_error)) is not None:
            messages.append(message)
        elif field_error["type"] == "missing":
            messages.append(f"{get_field_path(field_error)} is missing.")
        # pydantic also reports a list as too short when its elements are invalid.
        elif field_error["type"] != "too_short" or len(field_errors) == 1:
            messages.append(_format_invalid_value(field_error, hide_credentials))
    return " ".join(dict.fromkeys(messages))


def get_field_path(field_error: FieldError) -> str:
    """Return the dotted path of the field that `field_error` concerns, without list indices."""
    return ".".join(key for key in field_error["loc"] if isinstance(key, str))


def _format_invalid_value(field_error: FieldError, hide_credentials: bool) -> str:
    value = str(field_error["input"])
    if hide_credentials:
        value = re.sub(r"(?s).*@", "***@", value)
    value = value[:_MAX_VALUE_CHARACTERS]
    reason = field_error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{get_field_path(field_error)} is {value!r}: {reason[:1].lower()}{reason[1:]}."
