"""Read every file that a manifest names, and report its contents and errors."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.items import Item
from fera_dist.datasets.labels import collect_frame_labels
from fera_dist.datasets.landmarks import read_landmarks
from fera_dist.datasets.manifest import parse_manifest
from fera_dist.metrics.rarity import ClassCounts, format_rarity_note

if TYPE_CHECKING:
    from fera_dist.media import Timeline

_MAX_SERIAL_BYTES = 2**15  # Smaller files are read faster on one thread than on several.
_LABEL_ROW_FORMAT = "{:<8} {:>12} {:>9} {:>10} {:>14}"


@dataclass
class LabelCounts:
    """The frame counts of one label. A frame is positive if its value is above 0."""

    coded_count: int = 0
    positive_count: int = 0
    positive_subjects: set[str] = field(default_factory=set)
    class_counts: ClassCounts = field(default_factory=ClassCounts)


@dataclass
class CheckReport:
    """The result of `check_manifest`. Frames and labels are counted in the readable items only."""

    path: Path
    item_count: int = 0
    frame_count: int = 0
    subjects: Counter[str] = field(default_factory=Counter)
    """The number of items of each subject."""
    media_kinds: Counter[str] = field(default_factory=Counter)
    labels: dict[str, LabelCounts] = field(default_factory=dict)
    emotions: Counter[str] = field(default_factory=Counter)
    subjects_by_fold: dict[str, set[str]] = field(default_factory=dict)
    rare_targets: dict[str, str] = field(default_factory=dict)
    """A description of each target that has too few samples of a class."""
    notes: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()

    def format_text(self) -> str:
        """Return the report that `fera check` prints."""
        fold_sizes = {fold: len(subjects) for fold, subjects in self.subjects_by_fold.items()}
        lines = [
            f"{self.path}: {self.item_count:,} items, {len(self.subjects):,} subjects, "
            f"{self.frame_count:,} frames",
            *_format_counts("Kinds", self.media_kinds),
            *_format_counts("Items by emotion", self.emotions),
            *_format_counts("Subjects by fold", fold_sizes),
        ]
        if self.labels:
            lines += ["", *self._format_label_table()]
        for title, messages in (("Notes", self.notes), ("Problems", self.errors)):
            if messages:
                lines += ["", f"{title}:", *(f"  {message}" for message in messages)]
        if self.errors:
            return "\n".join(lines)
        summary = "No problems."
        if self.rare_targets:
            summary = f"The files are valid, but too rare to trust: {', '.join(self.rare_targets)}."
        return "\n".join([*lines, "", summary])

    def _format_label_table(self) -> list[str]:
        rows = [("Label", "Coded frames", "Coverage", "Positives", "in subjects")]
        for name, counts in sorted(self.labels.items()):
            rows.append(
                (
                    name,
                    f"{counts.coded_count:,}",
                    f"{counts.coded_count / self.frame_count:.1%}",
                    f"{counts.positive_count:,}",
                    f"{len(counts.positive_subjects):,}",
                )
            )
        return [_LABEL_ROW_FORMAT.format(*row) for row in rows]


def _format_counts(title: str, counts: Mapping[str, int]) -> list[str]:
    """Return one line that lists `counts` after `title`, or no line if `counts` is empty."""
    if not counts:
        return []
    text = ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items()))
    return [f"{title:<17} {text}"]


def check_manifest(path: Path) -> CheckReport:
    """Read the manifest at `path` with its media, labels and landmarks.

    Input errors are listed in the report, not raised.
    """
    diagnostics = Diagnostics()
    items = parse_manifest(path, diagnostics).items
    report = CheckReport(Path(path), len(items))
    for item in items:
        if item.subject:
            report.subjects[item.subject] += 1
        if item.emotion:
            report.emotions[item.emotion] += 1
        if item.fold:
            report.subjects_by_fold.setdefault(item.fold, set()).add(item.subject or item.name)
    _check_media(items, report, diagnostics)
    if anonymous_items := [item for item in items if not item.subject]:
        diagnostics.add_note(
            f"{len(anonymous_items):,} items have no subject, first at "
            f"{anonymous_items[0].location}; folds by subject need one for each."
        )
    if items and not report.labels and not report.emotions and not diagnostics:
        diagnostics.add_error(
            f"{path} gives no labels; add a column such as AU12, emotion or labels."
        )
    for name, counts in sorted(report.labels.items()):
        if name.startswith("AU") and counts.coded_count and not counts.positive_count:
            diagnostics.add_note(f"{name} is never present, so it cannot be trained.")
    report.rare_targets = _find_rare_targets(report, items)
    if report.rare_targets:
        diagnostics.add_note(format_rarity_note(report.rare_targets, report.path.name))
    report.notes = diagnostics.notes
    report.errors = diagnostics.errors
    return report


def _check_media(items: Sequence[Item], report: CheckReport, diagnostics: Diagnostics) -> None:
    """Decode the media of `items`, count their frames and labels, and find identical files."""
    # `parse_manifest` has reported the missing files.
    existing_items = [item for item in items if os.access(item.path, os.F_OK)]
    item_by_content: dict[tuple[str, str], Item] = {}
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        futures = {
            item: pool.submit(_read_media, item)
            for item in existing_items
            if item.path.stat().st_size > _MAX_SERIAL_BYTES
        }
        for item in existing_items:
            with diagnostics.collect_errors(item.location):
                future = futures.get(item)
                timeline, content_hash = future.result() if future else _read_media(item)
                _count_frames(item, timeline, report, diagnostics)
                first_item = item_by_content.setdefault((content_hash, item.face_rule), item)
                if first_item.path != item.path:
                    _report_identical_files(item, first_item, diagnostics)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _read_media(item: Item) -> tuple[Timeline, str]:
    """Return the timeline and the content hash of the media of `item`."""
    from fera_dist.media import hash_content, verify_media

    return verify_media(item.path, item.fps), hash_content(item.path)


def _count_frames(
    item: Item, timeline: Timeline, report: CheckReport, diagnostics: Diagnostics
) -> None:
    """Add the frames and labels of `item` to `report`, and validate its landmarks."""
    report.frame_count += len(timeline)
    report.media_kinds[timeline.kind] += 1
    if item.landmarks:
        with diagnostics.collect_errors():
            read_landmarks(item.landmarks, len(timeline))
    for name, values in collect_frame_labels(item, timeline.timestamps, diagnostics).items():
        counts = report.labels.setdefault(name, LabelCounts())
        positive_count = int((values > 0).sum())
        counts.coded_count += int((~np.isnan(values)).sum())
        counts.positive_count += positive_count
        counts.class_counts.add_labels(item.subject or item.name, values)
        if positive_count and item.subject:
            counts.positive_subjects.add(item.subject)


def _report_identical_files(item: Item, first_item: Item, diagnostics: Diagnostics) -> None:
    """Add an error if `item` and `first_item` differ in fold or subject, and otherwise a note."""
    prefix = (
        f"{item.location}: {quote_text(item.name)} is identical to {quote_text(first_item.name)} "
        f"({first_item.location})"
    )
    if item.fold != first_item.fold:
        diagnostics.add_error(
            f"{prefix}, but their folds differ; delete one row, or give both one fold."
        )
    if item.subject != first_item.subject:
        diagnostics.add_error(
            f"{prefix}, but the subjects are {item.subject or 'empty'} and "
            f"{first_item.subject or 'empty'}; delete one row, or give both one subject."
        )
    elif item.fold == first_item.fold:
        diagnostics.add_note(f"{prefix}.")


def _find_rare_targets(report: CheckReport, items: Sequence[Item]) -> dict[str, str]:
    """Return a description of each AU and emotion in `report` that is too rare to evaluate."""
    descriptions = {
        name: counts.class_counts.describe_rarity("frame")
        for name, counts in sorted(report.labels.items())
        if name.startswith("AU")
    }
    for emotion in sorted(report.emotions):
        class_counts = ClassCounts()
        for item in items:
            if item.emotion:
                is_positive = np.array([item.emotion == emotion])
                class_counts.add_labels(item.subject or item.name, is_positive)
        descriptions[emotion] = class_counts.describe_rarity("item")
    return {target: text for target, text in descriptions.items() if text}
