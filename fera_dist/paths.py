"""Expand `~` in the paths that users give."""

import os
from pathlib import Path

from fera_dist.errors import InputError


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Return `path` with a leading `~` or `~user` replaced by that home directory.

    A name that refers to no user, such as Excel's `~$manifest.xlsx`, is unchanged.

    Raises:
        InputError: `path` starts with `~`, and the current user has no home directory.
    """
    expanded_path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path's raises for "~$name")
    if expanded_path.parts[:1] == ("~",) and os.fspath(path).startswith("~"):
        raise InputError(
            f"Cannot expand ~ in {path}: the home directory is unknown. Set HOME, or give an "
            "absolute path."
        )
    return expanded_path
