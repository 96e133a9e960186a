"""Named tiers of annotations, as ELAN, BORIS and Datavyu produce them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Literal

from fera_dist.datasets.aus import (
    FLAGS,
    INTENSITY_BY_LETTER,
    FACSCode,
    is_similar_to_au,
    parse_au_name,
    parse_facs,
    validate_unsided_name,
)
from fera_dist.datasets.cells import parse_boolean
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.intervals import Event, Intervals, apply_intensity
from fera_dist.datasets.items import RowKey, Span
from fera_dist.datasets.tables import normalize_column_name
from fera_dist.errors import InputError

FACS_TIERS = ("facs", "au", "aus", "action_units")
_PRESENT_WORDS = ("", "onset", "apex", "offset", "l", "r", "left", "right", "both", "bilateral")
_ABSENT_WORDS = ("neutral", "none")
_EMBEDDED_AU = re.compile(r"(?!#).*(?<![a-z])au[ _-]?\d", re.IGNORECASE)


def get_tier_name(title: str) -> str | None:
    """Return the normalised name of the tier `title`, or None if it has no labels."""
    name = normalize_column_name(
        re.sub(r"[ _-]intensity$", "_r", title.strip(), flags=re.IGNORECASE)
    )
    return name if parse_au_name(name) or name in ("coded", *FLAGS, *FACS_TIERS) else None


def parse_flag_value(name: str, text: str) -> bool:
    """Return whether the annotation `text` sets the flag `name`. Speech can be a transcript."""
    word = normalize_column_name(text)
    if word in ("", name):
        return True
    if word in ("none", f"no_{name}", f"not_{name}", f"non_{name}", f"un{name}"):
        return False
    if (value := parse_boolean(text)) is not None:
        return value
    if name == "speech":
        return True
    raise InputError(
        f"{quote_text(text)} is not a value of {name}; write yes or no, or leave it empty."
    )


def add_flag_event(intervals: Intervals, name: str, event: Event, is_set: bool) -> None:
    """Add `event` to `intervals` as a span in which the flag `name` has the value `is_set`."""
    if is_set:
        intervals.add_event(name, event)
    elif name == "coded":
        intervals.uncoded_spans.append(event)
    else:
        intervals.flags.setdefault(name, [])


def parse_values(code: FACSCode, texts: Iterable[str]) -> FACSCode:
    """Return `code` qualified by `texts`, each a presence, a side, a phase or a FACS letter."""
    presences = set()
    for text in filter(None, texts):
        if text.lower() in _PRESENT_WORDS + _ABSENT_WORDS:
            presences.add(text.lower() in _PRESENT_WORDS)
        elif (value := parse_boolean(text)) is not None:
            presences.add(value)
        else:
            if text.upper() in INTENSITY_BY_LETTER:
                code = apply_intensity(code, text)
            else:
                code = _parse_same_aus(code, text)
            presences.add(True)
    if len(presences) > 1:
        raise InputError("its values say both present and absent; keep one.")
    return {} if False in presences else code


def _parse_same_aus(code: FACSCode, text: str) -> FACSCode:
    """Parse `text` as a FACS string, which must name exactly the AUs of `code`."""
    try:
        if (parsed := parse_facs(text)).keys() == code.keys():
            return parsed
    except InputError:
        pass
    aus = "+".join(code) or "AU 0"
    raise InputError(
        f"{quote_text(text)} is not a known value of {aus}; leave it empty, or write 1, 0 or a "
        f"letter from A to E. Intensities in numbers go on a tier named {aus}_r, or in an "
        "intensity column."
    )


class TierReader:
    """Collects the annotations of the file `file_name`, whose tiers have the given `titles`."""

    def __init__(
        self,
        file_name: str,
        titles: Sequence[str],
        clock: Literal["container", "first_stream"],
        diagnostics: Diagnostics,
    ) -> None:
        self._file_name = file_name
        self._clock = clock
        self._diagnostics = diagnostics
        self._groups: dict[RowKey, Intervals] = {}
        self._transcript_location = ""
        self._negation_location = ""
        self.names: dict[str, str] = {}
        """The normalised name of each title that has labels."""
        ignored_titles = []
        for title in titles:
            try:
                validate_unsided_name(title, titles)
            except InputError as error:
                diagnostics.add_error(f"{file_name}: the tier {error}")
                continue
            if name := get_tier_name(title):
                self.names[title] = name
            elif is_similar_to_au(normalize_column_name(title)) or _EMBEDDED_AU.match(title):
                diagnostics.add_error(
                    f"{file_name}: the tier {quote_text(title)} looks like an AU mistyped; name "
                    "it like AU12 or AU12_r, or put # before its name to have it ignored."
                )
            else:
                ignored_titles.append(quote_text(title))
        if ignored_titles:
            diagnostics.add_note(f"Ignored tiers: {', '.join(ignored_titles)}.")

    def get_intervals(self, key: RowKey) -> Intervals:
        """Return the intervals of `key`, creating them on first use."""
        if key not in self._groups:
            self._groups[key] = Intervals(self._file_name, is_open_ended=False, clock=self._clock)
        return self._groups[key]

    def declare_tier(self, key: RowKey, name: str) -> None:
        """Record that the tier `name` was coded for `key`, even if it has no annotation."""
        intervals = self.get_intervals(key)
        if name in FACS_TIERS:
            intervals.is_open_ended = True
        elif name in FLAGS:
            intervals.flags.setdefault(name, [])
        elif name != "coded":
            intervals.tiers |= {name, name.removesuffix("_r")}

    def add_annotation(
        self,
        key: RowKey,
        name: str,
        span: Span,
        values: Sequence[str],
        location: str,
        intensity: str = "",
    ) -> None:
        """Add an annotation of the tier `name`. `values` are its text, modifiers or codes."""
        self.declare_tier(key, name)
        intervals = self.get_intervals(key)
        if name in ("coded", *FLAGS):
            is_set = all(parse_flag_value(name, text) for text in values)
            add_flag_event(intervals, name, Event(span, {}, location), is_set)
            if name == "speech":
                self._record_speech(values, location)
            return
        first_value = values[0] if values else ""
        if name in FACS_TIERS:
            code = parse_facs(first_value)
            values = values[1:]
        else:
            code = {name.removesuffix("_r"): math.nan}
        if name.endswith("_r"):
            is_negation = parse_boolean(first_value) is False
            code = apply_intensity(code, "0" if is_negation else first_value)
            values = values[1:]
        code = apply_intensity(parse_values(code, values), intensity)
        intervals.add_event(name, Event(span, code, location))

    def get_groups(self) -> dict[RowKey, Intervals]:
        """Return the intervals of each key. Raise InputError if the file has no labels."""
        has_labels = any(
            group.tiers or group.flags or group.events or group.is_open_ended
            for group in self._groups.values()
        )
        if not has_labels:
            raise InputError(
                f"{self._file_name} has no tier named like AU12, or FACS; rename its tiers."
            )
        if self._transcript_location and self._negation_location:
            self._diagnostics.add_error(
                f"{self._negation_location}: this value could be a spoken word, because "
                f"{self._transcript_location} is free text; write 1 for speech and 0 for none."
            )
        return self._groups

    def _record_speech(self, values: Sequence[str], location: str) -> None:
        """Record `location` if the speech `values` include a negation or a transcript."""
        for text in values:
            if not parse_flag_value("speech", text):
                if text != "0":
                    self._negation_location = location
            elif parse_boolean(text) is None and text.lower() not in ("", "speech"):
                self._transcript_location = location
