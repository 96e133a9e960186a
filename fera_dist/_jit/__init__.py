"""The decorators that compile loops with numba, so that its options are set once."""

import os
import stat
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs


def jit(function: Callable[..., Any]) -> Any:
    """Compile `function` as a serial loop that releases the GIL, and cache the code on disk.

    Fast-math is off, so results are the same on every processor.
    """
    create_dispatcher = numba.njit(nogil=True, error_model="numpy")
    if not (numba.config.CACHE_LOCATOR_CLASSES or _is_user_cache_private()):
        numba.config.CACHE_LOCATOR_CLASSES = "UserProvidedCacheLocator,InTreeCacheLocator"
    dispatcher = create_dispatcher(function)
    try:
        _enable_shared_cache(dispatcher)
    except RuntimeError:
        pass  # no cache directory is writable, so each process compiles the function
    except AttributeError:
        warnings.warn(
            f"The cache interface of numba {numba.__version__} is not supported, so each process "
            "compiles its own code. Install the numba version that fera_dist requires.",
            RuntimeWarning,
            stacklevel=1,
        )
        return create_dispatcher(function)  # numba's own cache is unsafe for concurrent workers
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """Compile `function` into the compiled loops that call it."""
    return numba.njit(error_model="numpy", forceinline=True)(function)


def make_read_only(array: np.ndarray) -> np.ndarray:
    """Return `array` contiguous and read-only, so that a loop is compiled for one array type."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def _enable_shared_cache(dispatcher: Any) -> None:
    """Cache the code of `dispatcher` in a directory that many workers may write concurrently.

    numba numbers a function's data files sequentially. Two workers with different processors or
    argument types can take the same number, and the index then refers to the wrong code. This
    names each file by a hash of its key instead. No other function uses numba's private cache.

    Raises:
        RuntimeError: No cache directory is writable.
        AttributeError: numba has changed its private cache interface.
    """
    dispatcher.enable_caching()
    cache_file = dispatcher._cache._cache_file
    # Looked up now, so that a renamed method fails here and not during a compilation.
    get_data_name = cache_file._data_name
    save_data = cache_file._save_data
    load_index = cache_file._load_index
    save_index = cache_file._save_index

    def save_overload(key: Any, data: Any) -> None:
        key_hash = int(sha256(repr(key).encode()).hexdigest()[:12], 16)
        file_name = get_data_name(key_hash)
        with suppress(OSError):  # a full disk or quota costs only another compilation
            save_data(file_name, data)
            save_index(load_index() | {key: file_name})

    cache_file.save = save_overload


@cache
def _is_user_cache_private() -> bool:
    """Return whether numba's per-user cache directory is known, and not another user's.

    numba executes what it finds there. Without a home directory it would use a directory named
    `~` in the working directory, and with HOME=/tmp one that any user could have created.
    """
    if sys.platform == "win32":
        return True
    if not Path(os.environ.get("XDG_CACHE_HOME", "/")).is_absolute():
        return False
    try:
        directory = platformdirs.user_cache_path("numba")
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        owner_ids = {path.lstat().st_uid for path in (directory, directory.parent)}
        return owner_ids <= {os.geteuid(), 0} and not directory.stat().st_mode & stat.S_IWOTH
    except OSError, RuntimeError:
        return False
