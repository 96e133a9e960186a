"""The outputs of a saved model on some whole items, from which every output file is written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from fera_dist.model.postprocessing import FrameOutputs
from fera_dist.model.serialization import ModelMetadata
from fera_dist.output.frame_tables import build_frame_table, get_row_order
from fera_dist.tracks.items import TrackTable

type OutlinedRows = Iterator[tuple[pa.Table, np.ndarray]]  # whole frames' rows, and their outlines


@dataclass(frozen=True, eq=False)
class PredictionBatch:
    """The `outputs` for the rows of `table`, from the model that `metadata` describes.

    `has_subject_column` and `has_image_column` are the same for all batches of one prediction.
    """

    metadata: ModelMetadata
    table: TrackTable
    outputs: FrameOutputs
    has_subject_column: bool
    has_image_column: bool

    @cached_property
    def item_columns(self) -> dict[str, list[str]]:
        """The columns besides `path` that have one value for each item."""
        if not self.has_subject_column:
            return {}
        return {"subject": [tracked.item.subject or "" for tracked in self.table.tracked_items]}

    @cached_property
    def is_scored(self) -> np.ndarray:
        """Whether each row of `table` has scores."""
        return ~np.isnan(self.outputs.score[:, 0])

    @cached_property
    def frame_table(self) -> pa.Table:
        """A row for each frame and face."""
        return build_frame_table(
            self.table,
            self.metadata.task,
            self.metadata.targets,
            self.outputs,
            self.item_columns,
            self.has_image_column,
        )

    @cached_property
    def _row_order(self) -> np.ndarray:
        return get_row_order(self.table)

    def join_outlines(self, item_index: int, outline_chunks: Iterable[np.ndarray]) -> OutlinedRows:
        """Yield one item's rows of `frame_table` with their outlines, for each of `outline_chunks`.

        The chunks are in the row order of `table`.
        """
        start = self.table.item_starts[item_index]
        for outlines in outline_chunks:
            stop = start + len(outlines)
            yield self.frame_table[start:stop], outlines[self._row_order[start:stop] - start]
            start = stop
