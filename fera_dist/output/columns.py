"""Building Arrow columns from NumPy arrays, and writing Arrow tables as CSV or Parquet."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fera_dist.datasets import escape_cell

type Columns = dict[str, pa.Array]


def to_number_column(values: np.ndarray, dtype: type = np.float32) -> pa.Array:
    """Return `values` as a column of `dtype`, with null for NaN."""
    # `pa.array` would import pandas, which is slow to start.
    validity = pa.py_buffer(np.packbits(~np.isnan(values), bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(np.nan_to_num(values), dtype))
    return pa.Array.from_buffers(pa.from_numpy_dtype(dtype), len(values), [validity, data])


def to_text_column(texts: Sequence[str], indices: np.ndarray) -> pa.Array:
    """Return the dictionary column `texts[indices]`, with null for the index -1."""
    index_column = to_number_column(np.where(indices < 0, np.nan, indices), np.int32)
    return pa.DictionaryArray.from_arrays(index_column, _to_string_array(texts))


def _to_string_array(texts: Sequence[str]) -> pa.Array:
    encoded_texts = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded_texts)], dtype=np.int32)
    data = pa.py_buffer(b"".join(encoded_texts))
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), data)


def decode_dictionaries(table: pa.Table) -> pa.Table:
    """Return `table` with string columns for dictionaries, whose repeats pandas would reject."""
    types = [pa.string() if pa.types.is_dictionary(t) else t for t in table.schema.types]
    return table.cast(pa.schema(zip(table.column_names, types, strict=True)))


def write_csv(table: pa.Table, file: IO[bytes], header: bool = True) -> None:
    """Append `table` to `file`. No text can start a formula, and text is quoted only if needed."""
    if header:
        line = io.StringIO()
        csv.writer(line, lineterminator="\n").writerow(map(escape_cell, table.column_names))
        file.write(line.getvalue().encode())
    if not len(table):
        return
    columns = []
    needs_quotes = False
    for column in table.combine_chunks().columns:
        if pa.types.is_dictionary(column.type):
            texts = [escape_cell(text) for text in column.chunk(0).dictionary.to_pylist()]
            needs_quotes |= any(character in text for text in texts for character in ',"\r\n')
            column = pa.DictionaryArray.from_arrays(
                column.chunk(0).indices, _to_string_array(texts)
            )
        columns.append(column)
    options = pyarrow.csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, names=table.column_names), file, options)


class TableWriter:
    """Appends tables to `path` in `format`, "csv" or "parquet". The first creates the file."""

    def __init__(self, path: Path, format: str) -> None:
        self._path = path
        self._format = format
        self._parquet_writer: Any = None

    def append_table(self, table: pa.Table) -> None:
        """Write the rows of `table`."""
        if self._format == "csv":
            with self._path.open("ab") as file:
                write_csv(table, file, header=not file.tell())
            return
        from pyarrow.parquet import ParquetWriter  # slow to import

        table = decode_dictionaries(table)
        if self._parquet_writer is None:
            self._parquet_writer = ParquetWriter(self._path, table.schema)
        self._parquet_writer.write_table(table)

    def close(self) -> None:
        if self._parquet_writer is not None:
            self._parquet_writer.close()
