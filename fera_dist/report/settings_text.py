"""An experiment's settings in the syntax of its TOML file, without directory names."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from fera_dist.report.names import get_file_name


def format_settings(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the key and the value of each non-empty entry of `settings`, as text."""
    for key, value in settings.items():
        if key == "leave_out":
            value = [get_file_name(path) for path in value]
        if key in ("train", "test"):
            for name, dataset in value.items():
                yield f"{key}.{name}", _format_value(dataset)
        elif key == "features":
            for index, feature in enumerate(value):
                yield f"features[{index}]", _format_value(feature)
        elif value not in (None, []):
            yield key, _format_value(value)


def _format_value(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = [
            f"{key} = {_format_value(get_file_name(entry) if key == 'manifest' else entry)}"
            for key, entry in value.items()
            if entry is not None
        ]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
