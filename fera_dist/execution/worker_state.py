"""What a worker holds between tasks: one cached object, and the face models."""

import threading
from collections.abc import Callable
from typing import Any

from distributed import WorkerPlugin

from fera_dist.faces import install_weights, read_weights

_cache: dict[str, Any] = {}
_cache_lock = threading.Lock()


def get_worker_cached[T](key: str, build: Callable[[], T]) -> T:
    """Return the object cached under `key`, or else cache the result of `build` in its stead.

    The cache holds one large object: a fold's kernel matrices, or a scorer.
    """
    with _cache_lock:
        if key not in _cache:
            _cache.clear()
            _cache[key] = build()
        return _cache[key]


def clear_worker_cache() -> None:
    """Free the object that `get_worker_cached` holds."""
    _cache.clear()


class FaceModelsPlugin(WorkerPlugin):
    """Sends the face models' weights to every worker, including those that join later."""

    name = "fera-face-models"
    idempotent = True

    def __init__(self) -> None:
        self.weights = read_weights()

    def setup(self, worker: Any) -> None:
        install_weights(self.weights)
