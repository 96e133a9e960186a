"""Importing the libraries that only some backends need."""

from importlib import import_module
from types import ModuleType

from fera_dist.errors import SetupError


def import_optional(module_name: str, purpose: str) -> ModuleType:
    """Import `module_name`, or raise a SetupError that says that `purpose` needs it."""
    try:
        return import_module(module_name)
    except ImportError:
        package = module_name.replace("_", "-")
        raise SetupError(f"{purpose} needs {package}; run `pip install {package}`.") from None
