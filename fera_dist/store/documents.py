"""The ``zarr.json`` documents of a store's root, its groups and its arrays."""

import json
import math
from typing import Any

import numpy as np
from zarr.abc.buffer import Buffer
from zarr.buffer import default_buffer_prototype

from fera_dist.store.layout import ARTIFACT_LAYOUTS, FORMAT_VERSION, ArtifactKey, compute_digest

Metadata = dict[str, Any]  # the JSON values that are stored with an artifact
Document = dict[str, Any]  # the content of a zarr.json file

DOCUMENT_FILE = "zarr.json"
GROUP_DOCUMENT: Document = {"zarr_format": 3, "node_type": "group"}
ROOT_DOCUMENT: Document = GROUP_DOCUMENT | {"attributes": {"fera_dist_format": FORMAT_VERSION}}


def encode_json(value: Any) -> Buffer:
    """Return `value` as JSON text in a Zarr buffer."""
    return default_buffer_prototype().buffer.from_bytes(json.dumps(value).encode())


def decode_json(data: Buffer | None) -> Any:
    """Return the value in `data`, or None if `data` is None or is not JSON."""
    if data is None:
        return None
    try:
        return json.loads(data.to_bytes())
    except ValueError:
        return None


def get_format_version(root_document: Any) -> Any:
    """Return the format version in `root_document`, which is any JSON value, or None if absent."""
    attributes = root_document.get("attributes") if isinstance(root_document, dict) else None
    return attributes.get("fera_dist_format") if isinstance(attributes, dict) else None


def build_array_document(kind: str, array: np.ndarray, metadata: Metadata) -> Document:
    """Return the document, without a checksum, of an artifact of `kind` that contains `array`.

    Only the first axis is split, into chunks of equal length.
    """
    layout = ARTIFACT_LAYOUTS[kind]
    assert array.ndim == len(layout.axes)
    assert layout.dtype in (None, array.dtype.name)
    chunk_count = max(1, math.ceil(array.nbytes / layout.chunk_bytes))
    rows_per_chunk = math.ceil(len(array) / chunk_count)
    chunk_shape = [max(1, length) for length in (rows_per_chunk, *array.shape[1:])]
    blosc_settings = {
        "cname": "lz4",
        "clevel": 1,
        "shuffle": "shuffle",
        "blocksize": 0,
        "typesize": array.itemsize,
    }
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(array.shape),
        "data_type": array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "NaN" if array.dtype.kind == "f" else 0,
        "codecs": [
            {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "blosc", "configuration": blosc_settings},
            {"name": "crc32c"},
        ],
        "dimension_names": list(layout.axes),
        # The round trip makes the checksum cover the values as a reader will decode them.
        "attributes": {"record": json.loads(json.dumps(metadata))},
    }


def add_checksum(key: ArtifactKey, document: Document) -> Document:
    """Return a copy of `document` with a checksum of its content and of `key`."""
    attributes = document["attributes"] | {"checksum": compute_digest(key, document)}
    return document | {"attributes": attributes}


def parse_array_document(key: ArtifactKey, data: Buffer | None) -> Document | None:
    """Return the document in `data`, or None unless it has a valid checksum for `key`."""
    document = decode_json(data)
    try:
        checksum = document["attributes"].pop("checksum")
    except AttributeError, KeyError, TypeError:
        return None
    return document if checksum == compute_digest(key, document) else None


def get_metadata(document: Document) -> Metadata:
    """Return the artifact's metadata in the array `document`."""
    return document["attributes"]["record"]


def list_chunk_names(document: Document) -> list[str]:
    """Return the file name of each chunk of the array `document`."""
    row_count, *other_lengths = document["shape"]
    rows_per_chunk = document["chunk_grid"]["configuration"]["chunk_shape"][0]
    suffix = "".join(".0" for _ in other_lengths)
    return [f"c.{index}{suffix}" for index in range(math.ceil(row_count / rows_per_chunk))]
