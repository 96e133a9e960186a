"""Determine which AUs a coder looked for, when the labels name only the AUs that are present.

A FACS string or an interval table does not list absent AUs. Unless the manifest's `coded_aus`
lists them, the coded AUs are those that any such label in the manifest names.
"""

import math
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from fera_dist.datasets.aus import FACSCode, get_label_names, get_label_value
from fera_dist.datasets.diagnostics import Diagnostics
from fera_dist.datasets.intervals import Intervals
from fera_dist.datasets.items import Item
from fera_dist.datasets.label_files import Labels, read_manifest_labels
from fera_dist.errors import InputError


@dataclass
class PendingItem:
    """An item whose `coded_aus` are not resolved yet."""

    item: Item
    facs_code: FACSCode | None = None
    """The parsed `facs` cell of the manifest."""
    named_labels: frozenset[str] = frozenset()
    """The labels that the FACS string or the label file names."""
    is_open_ended: bool = False
    """Whether the FACS string or the label file could have named any AU."""


def resolve_coded_aus(
    pending_items: list[PendingItem], directory: Path, diagnostics: Diagnostics
) -> list[Item]:
    """Return the items of `pending_items` with `coded_aus` set and FACS strings applied.

    Reads every label file. The manifest's paths are relative to `directory`.
    """
    _read_named_labels(pending_items, directory, diagnostics)
    open_ended_items = [pending for pending in pending_items if pending.is_open_ended]
    all_labels = set().union(*(pending.named_labels for pending in pending_items))
    default_labels = frozenset().union(*(pending.named_labels for pending in open_ended_items))
    if any(not pending.item.coded_aus for pending in open_ended_items):
        default_aus = sorted(name for name in default_labels if not name.endswith("_r"))
        diagnostics.add_note(
            "AUs taken as absent where FACS strings or intervals do not name them: "
            f"{' '.join(default_aus) or 'none'}. A column coded_aus can say otherwise."
        )

    @cache
    def add_intensity_labels(aus: frozenset[str]) -> tuple[str, ...]:
        intensity_labels = {f"{au}_r" for au in aus} & all_labels
        return tuple(sorted(aus | intensity_labels))

    items = []
    for pending in pending_items:
        item = pending.item
        if pending.named_labels or pending.is_open_ended:
            if item.coded_aus:
                coded_aus = frozenset(item.coded_aus)
            elif pending.is_open_ended:
                coded_aus = default_labels
            else:
                coded_aus = pending.named_labels
            named_aus = {name.removesuffix("_r") for name in pending.named_labels}
            if unlisted_aus := sorted(named_aus - coded_aus):
                diagnostics.add_error(
                    f"{item.location}: the labels name {' '.join(unlisted_aus)}; add to coded_aus."
                )
            item = replace(item, coded_aus=add_intensity_labels(coded_aus))
        if pending.facs_code is not None:
            item = _apply_facs_code(item, pending.facs_code, diagnostics)
        items.append(item)
    return items


def _read_named_labels(
    pending_items: list[PendingItem], directory: Path, diagnostics: Diagnostics
) -> None:
    """Update each of `pending_items` from its FACS string and its label file."""
    for pending in pending_items:
        if pending.facs_code is not None:
            pending.named_labels = frozenset(get_label_names([pending.facs_code]))
            pending.is_open_ended = True
    items = [pending.item for pending in pending_items]
    for index, row_keys, labels in read_manifest_labels(items, directory, diagnostics):
        pending = pending_items[index]
        if pending.item.labels:
            pending.item = replace(pending.item, label_keys=row_keys)
            if labels is None:  # The error is already in `diagnostics`.
                continue
        with diagnostics.collect_errors():
            if labels is not None:
                _add_named_labels(pending, labels)
            _validate_timing(pending.item, labels, diagnostics)


def _add_named_labels(pending: PendingItem, labels: Labels) -> None:
    if pending.facs_code is not None and (labels.named_labels or labels.is_open_ended):
        raise InputError(
            f"{pending.item.location}: both the facs cell and {pending.item.labels} list the AUs "
            "that are present; keep one."
        )
    pending.named_labels |= labels.named_labels
    pending.is_open_ended |= labels.is_open_ended


def _validate_timing(item: Item, labels: Labels | None, diagnostics: Diagnostics) -> None:
    """Raise InputError unless the coded spans and frame rate of `item` suit its `labels`."""
    if isinstance(labels, Intervals):
        if uncoded_events := labels.find_uncoded_events(item):
            diagnostics.add_note(
                f"{uncoded_events[0].location}: this and {len(uncoded_events) - 1} more intervals "
                "lie outside the coded spans, and count as not coded."
            )
        if item.fps is None and os.access(item.path, os.F_OK) and item.path.is_dir():
            raise InputError(
                f"{item.location}: times need the image sequence's frame rate; fill in fps."
            )
    elif item.coded and item.coded != ((0, math.inf),):
        raise InputError(
            f"{item.location}: coded spans apply only to labels given as intervals; empty the cell."
        )


def _apply_facs_code(item: Item, code: FACSCode, diagnostics: Diagnostics) -> Item:
    """Return `item` with the value in `code` of each of its `coded_aus`. Report contradictions."""
    value_by_label = dict(item.aus)
    for name in item.coded_aus:
        facs_value = get_label_value(code, name)
        if math.isnan(facs_value):
            continue
        column_value = value_by_label.setdefault(name, facs_value)
        if column_value != facs_value:
            diagnostics.add_error(
                f"{item.location}: the column {name} says {column_value:g} and facs says "
                f"{facs_value:g}; keep one."
            )
    return replace(item, aus=tuple(sorted(value_by_label.items())))
