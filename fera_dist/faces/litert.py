"""Inference with a LiteRT model, and extraction of the submodel between chosen tensors."""

import os
import struct
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from fera_dist.errors import SetupError

# The vtable offsets of fields in TensorFlow Lite's FlatBuffers schema.
_SUBGRAPHS_FIELD = 8  # of Model
_INPUTS_FIELD = 6  # of SubGraph and Operator
_OUTPUTS_FIELD = 8  # of SubGraph and Operator
_OPERATORS_FIELD = 10  # of SubGraph
_CUSTOM_OPTIONS_FIELD = 14  # of Operator

_construction_lock = threading.Lock()
_is_first_interpreter = True


class Network:
    """A LiteRT interpreter of the file contents `model`, for use by one thread.

    Fill the arrays in `inputs`, then call `run_inference`. Inputs and outputs are copied, because
    LiteRT raises an error while a view of its memory is alive, and a profiler such as Dask's keeps
    views alive by holding stack frames.
    """

    def __init__(self, model: bytes) -> None:
        try:
            from ai_edge_litert.interpreter import Interpreter
        except ImportError as error:
            raise SetupError(
                f"Face tracking needs the package ai-edge-litert, which cannot be loaded: {error}. "
                "Install it with pip; it has no build for Intel Macs."
            ) from error
        with _construction_lock, _suppress_startup_log():
            self._interpreter = Interpreter(model_content=model, num_threads=1)
            self._interpreter.allocate_tensors()
        input_details = self._interpreter.get_input_details()
        output_details = self._interpreter.get_output_details()
        self._input_tensors = [details["index"] for details in input_details]
        self._output_tensors = [details["index"] for details in output_details]
        self.inputs = [np.zeros(details["shape"], details["dtype"]) for details in input_details]

    def run_inference(self) -> list[np.ndarray]:
        """Run the model on `inputs`, and return a new array for each output."""
        for tensor, array in zip(self._input_tensors, self.inputs, strict=True):
            self._interpreter.set_tensor(tensor, array)
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(tensor) for tensor in self._output_tensors]


@contextmanager
def _suppress_startup_log() -> Iterator[None]:
    """Drop the INFO line that a process's first interpreter writes to stderr; forward the rest."""
    global _is_first_interpreter
    if not _is_first_interpreter:
        yield
        return
    _is_first_interpreter = False
    with tempfile.TemporaryFile() as captured, os.fdopen(os.dup(2), "wb") as stderr:
        os.dup2(captured.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            captured.seek(0)
            stderr.writelines(line for line in captured if not line.startswith(b"INFO: "))


class ModelGraph:
    """The operator graph in the file contents `model`, whose hash must have been verified.

    A submodel is made by editing three vectors in a copy of the file. Unpacking and repacking the
    model with the schema's classes would visit every tensor in Python, at each program start.

    A table, such as an operator, is identified by its byte position in `model`.
    """

    def __init__(self, model: bytes) -> None:
        self._model = model
        root_table = self._resolve_pointer(0)
        self._subgraph = self._resolve_pointer(self._locate_vector(root_table, _SUBGRAPHS_FIELD)[0])
        self._operator_pointers = self._locate_vector(self._subgraph, _OPERATORS_FIELD)
        self._operators = [self._resolve_pointer(pointer) for pointer in self._operator_pointers]
        self._producer_by_tensor = {
            tensor: operator
            for operator in self._operators
            for tensor in self._read_tensor_indices(operator, _OUTPUTS_FIELD)
        }

    def read_custom_options(self, tensor: int) -> dict[str, Any]:
        """Return the options of the custom operator that produces the tensor index `tensor`."""
        from flatbuffers import flexbuffers

        vector = self._locate_vector(self._producer_by_tensor[tensor], _CUSTOM_OPTIONS_FIELD)
        byte_count = len(vector)  # this vector's elements are single bytes
        return flexbuffers.Loads(self._model[vector.start : vector.start + byte_count])

    def extract_submodel(self, inputs: Sequence[int], outputs: Sequence[int]) -> bytes:
        """Return a model with only the operators between the tensors `inputs` and `outputs`."""
        operators = self._find_required_operators(inputs, outputs)
        model = bytearray(self._model)

        # The operator vector can only shrink, so it is overwritten: a length, then the offsets.
        offsets = [
            operator - pointer
            for operator, pointer in zip(operators, self._operator_pointers, strict=False)
        ]
        length_position = self._operator_pointers.start - 4
        struct.pack_into(f"<{len(offsets) + 1}I", model, length_position, len(offsets), *offsets)

        # The input and output vectors may grow, so they are appended at 4-byte alignment.
        for field, tensors in ((_INPUTS_FIELD, inputs), (_OUTPUTS_FIELD, outputs)):
            model += bytes(-len(model) % 4)
            pointer = self._locate_field(self._subgraph, field)
            struct.pack_into("<I", model, pointer, len(model) - pointer)
            model += np.array([len(tensors), *tensors], "<i4").tobytes()
        return bytes(model)

    def _find_required_operators(self, inputs: Sequence[int], outputs: Sequence[int]) -> list[int]:
        """Return the operators that compute `outputs` from `inputs`, in execution order."""
        required = set()
        pending_tensors = list(outputs)
        while pending_tensors:
            tensor = pending_tensors.pop()
            producer = self._producer_by_tensor.get(tensor)
            if producer is not None and producer not in required and tensor not in inputs:
                required.add(producer)
                pending_tensors += self._read_tensor_indices(producer, _INPUTS_FIELD)
        return [operator for operator in self._operators if operator in required]

    def _read_integer(self, struct_format: str, position: int) -> int:
        """Return the integer of `struct_format` at the byte `position`."""
        return struct.unpack_from(struct_format, self._model, position)[0]

    def _resolve_pointer(self, pointer: int) -> int:
        """Return the position that the relative offset at the position `pointer` refers to."""
        return pointer + self._read_integer("<I", pointer)

    def _locate_field(self, table: int, field: int) -> int:
        """Return the position of the value of `field` (a vtable offset) in `table`."""
        vtable = table - self._read_integer("<i", table)
        return table + self._read_integer("<H", vtable + field)

    def _locate_vector(self, table: int, field: int) -> range:
        """Return the element positions of the vector `field` of `table`, at 4 bytes each."""
        length_position = self._resolve_pointer(self._locate_field(table, field))
        length = self._read_integer("<I", length_position)
        start = length_position + 4
        return range(start, start + 4 * length, 4)

    def _read_tensor_indices(self, operator: int, field: int) -> list[int]:
        """Return the tensor indices in `field` (the inputs or the outputs) of `operator`."""
        positions = self._locate_vector(operator, field)
        return [self._read_integer("<i", position) for position in positions]
