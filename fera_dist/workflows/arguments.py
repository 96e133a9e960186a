"""Normalizing the arguments that several public functions take."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fera_dist.errors import InputError
from fera_dist.model.serialization import Model


def load_model(model: Any) -> Model:
    """Return the model in the directory `model`, or that of the results of `run`."""
    source = getattr(model, "model", model)
    if isinstance(source, Model):
        return source
    if source is None and model is not None:
        raise InputError("These results hold no model, as a study keeps none; run one experiment.")
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(model).__name__} is not a model; give the directory of one.")
    return Model.load(Path(source))


def normalize_inputs(inputs: Any, hint: str) -> list[Any]:
    """Return `inputs` as a list of paths and data frames. `hint` ends the error for other types."""
    is_single = _is_input(inputs) or not isinstance(inputs, Iterable)
    sources = [inputs] if is_single else [*inputs]
    for source in sources:
        if not _is_input(source):
            raise InputError(
                f"An input is of type {type(source).__name__}; give paths or a data frame like a "
                f"manifest. {hint}"
            )
    return sources


def _is_input(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) or hasattr(value, "columns")
