"""Read ELAN's .eaf files."""

import math
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from fera_dist.datasets.cells import normalize_cell, parse_number
from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.files import read_xml
from fera_dist.datasets.intervals import Intervals, create_span
from fera_dist.datasets.items import RowKey, Span
from fera_dist.datasets.row_keys import LabelFile
from fera_dist.datasets.tiers import TierReader
from fera_dist.datasets.video_index import count_common_components, split_path
from fera_dist.errors import InputError


class ElanDocument:
    """The tiers of the ELAN file at `path`, with times in seconds of `video`."""

    def __init__(self, path: Path, video: Path) -> None:
        root = read_xml(path)
        if root.tag != "ANNOTATION_DOCUMENT":
            raise InputError(f"{path} is XML, but not an ELAN document; save it from ELAN as .eaf.")
        self.path = path
        self.tiers = root.findall("TIER")
        self._origin_milliseconds, self.linked_videos = _read_time_origin(root, path, video)
        self._milliseconds_by_slot = {
            slot.get("TIME_SLOT_ID"): parse_number(slot.get("TIME_VALUE", "").strip())
            for slot in root.iterfind("TIME_ORDER/TIME_SLOT")
        }
        self._annotations = {
            annotation.get("ANNOTATION_ID"): annotation
            for annotation in root.iterfind("TIER/ANNOTATION/*")
        }
        self._subdivision_ids = {
            identifier
            for annotation in self._annotations.values()
            if (previous_id := annotation.get("PREVIOUS_ANNOTATION"))
            for identifier in (previous_id, annotation.get("ANNOTATION_ID"))
        }

    def format_location(self, tier: Element, annotation: Element) -> str:
        tier_id = tier.get("TIER_ID", "")
        annotation_id = annotation.get("ANNOTATION_ID", "")
        return f"{self.path}, tier {quote_text(tier_id)}, annotation {quote_text(annotation_id)}"

    def get_span(self, annotation: Element) -> Span:
        """Return the onset and offset of `annotation`, in seconds of the video."""
        ancestor = self._find_aligned_ancestor(annotation)
        onset = self._milliseconds_by_slot.get(ancestor.get("TIME_SLOT_REF1", ""), -1)
        offset = self._milliseconds_by_slot.get(ancestor.get("TIME_SLOT_REF2", ""), -1)
        if not (onset >= 0 and offset >= 0):
            raise InputError("it has no times of its own; align it in ELAN.")
        return create_span(
            (onset + self._origin_milliseconds) / 1000, (offset + self._origin_milliseconds) / 1000
        )

    def _find_aligned_ancestor(self, annotation: Element) -> Element:
        """Follow symbolic associations. A subdivision has no times, so the search stops there."""
        for _ in self.tiers:  # Each reference leads to another tier, which bounds a cycle.
            parent = self._annotations.get(annotation.get("ANNOTATION_REF", ""))
            if parent is None or annotation.get("ANNOTATION_ID") in self._subdivision_ids:
                break
            annotation = parent
        return annotation


def _read_time_origin(root: Element, path: Path, video: Path) -> tuple[float, tuple[str, ...]]:
    """Return the milliseconds of `video` at ELAN's time 0, and the paths of the linked videos."""
    for header in root.iterfind("HEADER"):
        if (units := header.get("TIME_UNITS", "milliseconds")) != "milliseconds":
            raise InputError(
                f"{path} counts time in {quote_text(units)}; only milliseconds are read."
            )
    media = root.findall("HEADER/MEDIA_DESCRIPTOR")
    videos = [link for link in media if not link.get("MIME_TYPE", "").startswith("audio")]
    paths = tuple(unquote(link.get("MEDIA_URL", "")).removeprefix("file://") for link in videos)
    video_components = split_path(str(video))
    match_lengths = [count_common_components(split_path(text), video_components) for text in paths]
    max_length = max([1, *match_lengths])
    matches = [
        link for link, length in zip(videos, match_lengths, strict=True) if length == max_length
    ]
    origins = {
        parse_number(link.get("TIME_ORIGIN", "0").strip()) for link in matches or videos or media
    }
    if any(map(math.isnan, origins)):
        raise InputError(f"{path}: a TIME_ORIGIN is not a number; save the file again from ELAN.")
    if len(origins) > 1:
        raise InputError(
            f"{path} links several videos with different time origins, and {video.name} is not "
            "just one of them; link it in ELAN under that name."
        )
    origin = origins.pop() if origins else 0.0
    return origin, paths


def read_elan(path: Path, video: Path, diagnostics: Diagnostics) -> LabelFile[Intervals]:
    """Parse the .eaf file at `path` in the times of `video`, and group it by participant."""
    document = ElanDocument(path, video)
    titles = [tier.get("TIER_ID", "") for tier in document.tiers]
    reader = TierReader(str(path), titles, "container", diagnostics)
    declared_names = set()
    for title, tier in zip(titles, document.tiers, strict=True):
        if (name := reader.names.get(title)) is None:
            continue
        if name in declared_names:
            diagnostics.add_error(f"{path}: two tiers are both {name}; merge them, or rename one.")
        declared_names.add(name)
        key = RowKey(subject=normalize_cell(tier.get("PARTICIPANT", "")))
        reader.declare_tier(key, name)
        for annotation in tier.iterfind("ANNOTATION/*"):
            text = normalize_cell(annotation.findtext("ANNOTATION_VALUE", ""))
            location = document.format_location(tier, annotation)
            with diagnostics.collect_errors(location):
                reader.add_annotation(key, name, document.get_span(annotation), [text], location)
    return LabelFile(
        reader.get_groups(), linked_videos=document.linked_videos, has_free_text_subjects=True
    )
