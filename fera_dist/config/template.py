"""Writing an experiment file with comments."""

from collections.abc import Mapping
from textwrap import wrap
from typing import Any

import tomlkit

_COMMENT_WIDTH = 94


class ExperimentTemplate:
    """A TOML document of settings, each of which may be commented out."""

    def __init__(self) -> None:
        self._document = tomlkit.document()

    def add_comment(self, text: str) -> None:
        """Begin a paragraph with the comment `text`."""
        if self._document.body:
            self._document.add(tomlkit.nl())
        for line in wrap(text, _COMMENT_WIDTH):
            self._document.add(tomlkit.comment(line))

    def add_setting(self, name: str, value: Any, is_enabled: bool = True) -> None:
        """Add the setting `name`, as a comment unless `is_enabled`."""
        if is_enabled:
            self._document.add(name, _to_inline_item(value))
        else:
            self._document.add(tomlkit.comment(f"{name} = {format_toml_value(value)}"))

    def add_table(self, name: str, values: Mapping[str, str], is_enabled: bool = True) -> None:
        """Add the table `name`, as comments unless `is_enabled`."""
        if is_enabled:
            table = tomlkit.table()
            table.update(values)
            self._document.add(name, table)
            table.trivia.indent = ""  # no blank line after the comment that precedes it
        else:
            for line in tomlkit.dumps({name: values}).splitlines():
                self._document.add(tomlkit.comment(line))

    def format_text(self) -> str:
        """Return the content of the file."""
        return self._document.as_string()


def format_toml_value(value: Any) -> str:
    r"""Return `value` as TOML on one line.

    >>> print(format_toml_value([{"kind": 'a"b\n'}, 0.5]))
    [{kind = "a\"b\n"}, 0.5]
    """
    return _to_inline_item(value).as_string()


def _to_inline_item(value: Any) -> tomlkit.items.Item:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update(value)
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_to_inline_item, value))
        return array
    return tomlkit.item(value)
