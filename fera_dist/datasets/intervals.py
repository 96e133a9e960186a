"""Labels given as onset and offset times, within the spans of a video that were coded."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fera_dist.datasets import cells
from fera_dist.datasets.aus import FLAGS, INTENSITY_BY_LETTER, FACSCode, get_label_names
from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.items import Item, Span
from fera_dist.errors import InputError

# Seconds. Coding tools round to milliseconds, so a frame's timestamp can just precede its onset.
ROUNDING_SECONDS = 0.001
# A file's duration is that of its longest stream, and audio often continues after the last frame.
MAX_OVERRUN_SECONDS = 0.25
_UNKNOWN_INTENSITY = -1.0


@dataclass(frozen=True)
class Event:
    """One interval of a label file."""

    span: Span
    code: FACSCode
    location: str
    """The file and line, for messages."""
    frames: tuple[int, int] | None = None
    """The first and last frame, inclusive. If given, they take precedence over `span`."""


@dataclass
class Intervals:
    """The events of one video, in seconds of that video."""

    file_name: str
    events: list[Event] = field(default_factory=list)
    coded_spans: list[Event] = field(default_factory=list)
    flags: dict[str, list[Event]] = field(default_factory=dict)
    tiers: set[str] = field(default_factory=set)
    """Labels that the file declares as coded, even if they have no events."""
    is_open_ended: bool = True
    """Whether the file could have named any AU, rather than only those in `tiers`."""
    clock: Literal["first_frame", "container", "first_stream"] = "first_frame"
    """The origin of the times. A media player's time 0 can precede the first frame."""
    uncoded_spans: list[Event] = field(default_factory=list)
    """Spans that the file marks as not coded."""

    @classmethod
    def merge_groups(cls, groups: Sequence[Intervals]) -> Intervals:
        """Return the union of `groups`, which come from one file."""
        merged = cls(groups[0].file_name, is_open_ended=False, clock=groups[0].clock)
        for group in groups:
            merged.events += group.events
            merged.coded_spans += group.coded_spans
            merged.uncoded_spans += group.uncoded_spans
            merged.tiers |= group.tiers
            merged.is_open_ended |= group.is_open_ended
            for flag, events in group.flags.items():
                merged.flags.setdefault(flag, []).extend(events)
        return merged

    @property
    def named_labels(self) -> set[str]:
        """The labels that have a tier or an event."""
        return self.tiers | get_label_names(event.code for event in self.events)

    def add_event(self, name: str, event: Event) -> None:
        """Add `event` as a coded span, as a flag's interval or, for any other `name`, as AUs."""
        if name == "coded":
            self.coded_spans.append(event)
        elif name in FLAGS:
            self.flags.setdefault(name, []).append(event)
        else:
            self.events.append(event)

    def get_coded_spans(self, item: Item) -> list[Event]:
        """Return the coded spans of `item`, which either the manifest or the file must give."""
        if item.coded and self.coded_spans:
            raise InputError(
                f"{item.location}: both the coded column and {self.file_name} give coded spans; "
                "keep one."
            )
        if not item.coded and not self.coded_spans:
            raise InputError(
                f"{item.location}: {self.file_name} contains intervals, but nothing says which "
                "spans of the video were coded; add a column 'coded' with 'all', or with seconds "
                "such as '0-12.5; 60-90'."
            )
        return self.coded_spans or [Event(span, {}, item.location) for span in item.coded]

    def find_uncoded_events(self, item: Item) -> list[Event]:
        """Return the events that overlap no coded span of `item`."""
        spans = np.array(sorted(event.span for event in self.get_coded_spans(item)))
        # Element i is the latest offset among the first i spans.
        latest_offsets = np.r_[-np.inf, np.maximum.accumulate(spans[:, 1])]
        started_counts = np.searchsorted(spans[:, 0], [event.span[1] for event in self.events])
        return [
            event
            for event, started_count in zip(self.events, started_counts, strict=True)
            if latest_offsets[started_count] <= event.span[0]
        ]

    def iter_frame_values(
        self, item: Item, timestamps: np.ndarray
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Yield each label of `item` with its value at each of `timestamps`, NaN if not coded."""
        coded_spans = self.get_coded_spans(item)
        first_frame_time = self._read_first_frame_time(item)
        # The manifest's spans count from the first frame, whichever clock the file uses.
        span_timestamps = timestamps + (first_frame_time if self.coded_spans else 0)
        timestamps = timestamps + first_frame_time
        flag_events = [event for events in self.flags.values() for event in events]
        _validate_frames(self.events, timestamps)
        _validate_start(self.events, timestamps)
        _validate_end(coded_spans, span_timestamps)
        _validate_end([*self.events, *flag_events], timestamps)
        is_coded = _mask_frames(coded_spans, span_timestamps)
        is_coded &= ~_mask_frames(self.uncoded_spans, timestamps)
        nan_if_uncoded = np.where(is_coded, 0, np.nan).astype(np.float32)
        events_by_au = self._group_events()
        for name in sorted({*item.coded_aus, *self.named_labels}):
            values = np.zeros_like(nan_if_uncoded)
            events_by_intensity = events_by_au.get(name.removesuffix("_r"), {})
            # In ascending order, the highest known intensity overwrites overlapping events.
            for intensity, events in sorted(events_by_intensity.items()):
                if not name.endswith("_r"):
                    value = 1.0
                elif intensity == _UNKNOWN_INTENSITY:
                    value = np.nan
                else:
                    value = intensity
                values[_mask_frames(events, timestamps)] = value
            yield name, values + nan_if_uncoded
        for name, events in self.flags.items():
            yield name, _mask_frames(events, timestamps) + nan_if_uncoded

    def _group_events(self) -> dict[str, dict[float, list[Event]]]:
        """Return the events by AU and then by intensity."""
        events_by_au: dict[str, dict[float, list[Event]]] = {}
        for event in self.events:
            for au, intensity in event.code.items():
                key = _UNKNOWN_INTENSITY if math.isnan(intensity) else intensity
                events_by_au.setdefault(au, {}).setdefault(key, []).append(event)
        return events_by_au

    def _read_first_frame_time(self, item: Item) -> float:
        """Return the time of the first frame of `item` on the file's clock, in seconds."""
        if self.clock == "first_frame":
            return 0.0
        from fera_dist.media.start_time import read_first_frame_time

        return read_first_frame_time(item.path, rebase=self.clock == "first_stream")


def _mask_frames(events: Sequence[Event], timestamps: np.ndarray) -> np.ndarray:
    """Return which `timestamps` are in [onset, offset), or in `frames`, of any of `events`."""
    spans = np.array([event.span for event in events]).reshape(-1, 2)
    starts, stops = np.searchsorted(timestamps, spans.T - ROUNDING_SECONDS)
    for index, event in enumerate(events):
        if event.frames:
            starts[index] = event.frames[0]
            stops[index] = event.frames[1] + 1
    size = len(timestamps) + 1
    count_changes = np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size)
    return count_changes.cumsum()[:-1] > 0


def _validate_frames(events: Iterable[Event], timestamps: np.ndarray) -> None:
    """Raise InputError if an event's frames are outside the video or contradict its times."""
    for event in events:
        if event.frames is None:
            continue
        first, last = event.frames
        if last >= len(timestamps):
            raise InputError(
                f"{event.location}: offset_frame {last} exceeds the video's last frame, "
                f"{len(timestamps) - 1}; check that the events belong to this video."
            )
        frame_times = timestamps[[first, last]]
        has_times = math.isfinite(event.span[1])
        if has_times and not np.allclose(
            event.span, frame_times, rtol=0, atol=10 * ROUNDING_SECONDS
        ):
            raise InputError(
                f"{event.location}: onset and offset are not the times of frames {first} and "
                f"{last} ({frame_times[0]:.3f} s and {frame_times[1]:.3f} s); correct the frames, "
                "and correct or empty the times."
            )


def _validate_start(events: Iterable[Event], timestamps: np.ndarray) -> None:
    """Raise InputError if one of `events` has AUs and ends before the first of `timestamps`."""
    for event in events:
        if event.code and event.span[1] < timestamps[0] - MAX_OVERRUN_SECONDS:
            raise InputError(
                f"{event.location}: the event ends at {event.span[1]:g} s, before the video's "
                f"first frame at {timestamps[0]:.3f} s; check that it belongs to this video."
            )


def _validate_end(events: Iterable[Event], timestamps: np.ndarray) -> None:
    """Raise InputError if one of `events` ends after the video that has `timestamps`."""
    frame_interval = np.median(np.diff(timestamps)) if len(timestamps) > 1 else 0
    end_time = timestamps[-1] + frame_interval
    for event in events:
        if end_time + MAX_OVERRUN_SECONDS < event.span[1] < math.inf:
            raise InputError(
                f"{event.location}: the time {event.span[1]:g} s is past the end of the video at "
                f"{end_time:.3f} s; check that the times are seconds and belong to this video."
            )


def create_span(onset: float, offset: float) -> Span:
    """Return `(onset, offset)`, in seconds. Raise InputError unless the duration is positive."""
    if offset <= onset:
        raise InputError(f"the offset, {offset:g} s, must come after the onset, {onset:g} s.")
    return onset, offset


def parse_spans(text: str) -> tuple[Span, ...]:
    """Parse `text`, a cell of a manifest's `coded` column.

    >>> parse_spans("0-12,5; 1:00-1:30"), parse_spans("all")
    (((0.0, 12.5), (60.0, 90.0)), ((0.0, inf),))
    """
    if text.lower() == "all":
        return ((0.0, math.inf),)
    spans = []
    for span_text in text.rstrip(";").split(";"):
        time_texts = re.split("[-\u2013]", span_text)
        if len(time_texts) != 2:
            raise InputError(f"{quote_text(text)} is not 'all' or spans such as '0-12.5; 60-90'.")
        onset, offset = (cells.parse_seconds(time_text.strip()) for time_text in time_texts)
        spans.append(create_span(onset, offset))
    return tuple(spans)


def apply_intensity(code: FACSCode, text: str) -> FACSCode:
    """Return `code` at the intensity `text`: A to E, 0 (absent) to 5, or empty for no change."""
    intensity = INTENSITY_BY_LETTER.get(text.upper()) or cells.parse_intensity(text)
    if math.isnan(intensity):
        return code
    if any(not math.isnan(value) and value != intensity for value in code.values()):
        raise InputError(f"the intensity {quote_text(text)} contradicts the AU's letter; keep one.")
    return dict.fromkeys(code, intensity) if intensity else {}
