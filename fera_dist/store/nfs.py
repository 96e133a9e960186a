"""Reading files that another host may have just written to an NFS mount.

An NFS client caches a failed lookup until it sees the parent directory change, which takes up to
60 s (nfs(5), ``lookupcache``). Opening a directory fetches its attributes from the server at once.
"""

import os
from collections.abc import Iterable
from pathlib import Path


def revalidate_parents(paths: Iterable[Path]) -> set[Path]:
    """Open each ancestor of `paths` once, outermost first, and return those that exist.

    No entry is read, so the cost does not depend on a directory's size.
    """
    existing_directories = set()
    for directory in dict.fromkeys(parent for path in paths for parent in reversed(path.parents)):
        try:
            os.scandir(directory).close()
        except FileNotFoundError:
            continue
        except OSError:  # a directory without read permission can still be traversed
            pass
        existing_directories.add(directory)
    return existing_directories
