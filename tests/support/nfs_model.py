"""A model of an NFS client's cache of failed lookups (nfs(5), ``lookupcache``)."""

import errno
import io
import os
from pathlib import Path


class NfsClient:
    """Makes a failed lookup under `root` keep failing until its parent directory is opened.

    Writes bypass the cache, as those of another host would.

    Attributes:
        missing_paths: The paths whose failed lookup is cached.
        opened_directories: Each directory under `root` that has been opened, in order.
    """

    def __init__(self, root, monkeypatch):
        self.root = root
        self.missing_paths = set()
        self.opened_directories = []
        original_open = io.open
        original_scandir = os.scandir

        def open_file(path, mode="r", *args, **kwargs):
            if "r" in mode and self._is_on_mount(path):
                self._look_up_path(Path(path))
            return original_open(path, mode, *args, **kwargs)

        def open_directory(path):
            if self._is_on_mount(path):
                self._look_up_path(Path(path))
                self._revalidate_directory(Path(path))
            return original_scandir(path)

        monkeypatch.setattr(io, "open", open_file)
        monkeypatch.setattr(os, "scandir", open_directory)

    def _is_on_mount(self, path):
        return not isinstance(path, int) and Path(path).is_relative_to(self.root)

    def _look_up_path(self, path):
        """Raise FileNotFoundError, and cache the failure, as the client would for `path`."""
        for component in (*reversed(path.parents), path):
            if component in self.missing_paths or not component.exists():
                self.missing_paths.add(component)
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(path))

    def _revalidate_directory(self, directory):
        self.opened_directories.append(directory)
        for missing_path in self.missing_paths.copy():  # other threads may add to the set
            if missing_path.parent == directory:
                self.missing_paths.discard(missing_path)
