"""MMI: one directory for each session, with the temporal phases of each AU in XML."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from fera_dist.datasets.aus import parse_facs
from fera_dist.datasets.cells import parse_number
from fera_dist.datasets.diagnostics import quote_text
from fera_dist.datasets.files import read_xml
from fera_dist.datasets.importers.alignment import read_timestamps
from fera_dist.datasets.importers.file_index import VIDEO_BY_DIRECTORY, FileIndex, get_unique_file
from fera_dist.datasets.importers.layout import ImportedItem, Layout
from fera_dist.datasets.importers.parsing import validate_integers
from fera_dist.errors import InputError

_SESSION_PATTERN = r"([^/]+)/session\.xml"
_XML_PATTERN = r"([^/]+)/[^/]+\.xml"
_PHASE_PATTERN = r"([^/]+)/[^/]+-oao_aucs\.xml"
_EMOTIONS: dict[float, str] = {
    1: "anger",
    2: "disgust",
    3: "fear",
    4: "happiness",
    5: "sadness",
    6: "surprise",
}
_PROFILE_VIEW = "1"
_DUAL_VIEW = "2"
# The phases are 0 (neutral), 1 (onset), 2 (apex) and 3 (offset).
_NEUTRAL_PHASE = 0
_APEX_PHASE = 2


def _read_item(index: FileIndex, key: str) -> ImportedItem | None:
    """Return the session `key`, or None if it has no video of a frontal view."""
    session = read_xml(index.require_file(_SESSION_PATTERN, key, "session.xml"))
    views = {track.get("view", "").strip() for track in session.iter("track")}
    video_path = index.find_file(VIDEO_BY_DIRECTORY, key)
    if video_path is None or views == {_PROFILE_VIEW}:
        index.add_note("Skipped, with no video or only a profile view", key)
        return None
    if _DUAL_VIEW in views:
        index.add_note("Not cropped, with a profile view beside the frontal view", key)
    subject_match = re.match(r"S\d+(?=-)", video_path.name.upper())
    item = ImportedItem(
        video_path,
        subject=subject_match[0] if subject_match else None,
        emotion=_read_emotion(index, key, video_path),
    )
    phase_path = index.find_file(_PHASE_PATTERN, key)
    if not (phase_path or item.emotion):
        return item
    frame_count = len(read_timestamps(video_path))
    if phase_path:
        with index.record_errors("The AUs are not coded in", key):
            for name in _add_phase_labels(item, phase_path, frame_count):
                index.add_note(f"The action {quote_text(name)} is not an AU, and was ignored", key)
    return item


def _read_emotion(index: FileIndex, key: str, video_path: Path) -> str | None:
    """Return the emotion in the XML file that has the stem of `video_path`, or None."""
    stem = video_path.stem.lower()
    xml_paths = index.list_files(_XML_PATTERN, key)
    metadata_path = get_unique_file([path for path in xml_paths if path.stem.lower() == stem])
    emotion = None
    if metadata_path:
        with index.record_errors("The emotion is not coded in", key):
            for tag in read_xml(metadata_path).iterfind(".//Metatag[@Name='Emotion']"):
                emotion = _EMOTIONS.get(parse_number(tag.get("Value", "").strip()))
    return emotion


def _add_phase_labels(item: ImportedItem, path: Path, frame_count: int) -> list[str]:
    """Set the labels of `item` from the XML file `path`; return the actions that are not AUs."""
    action_elements = list(read_xml(path).iter("ActionUnit"))
    if not action_elements:
        return []
    unknown_actions = []
    presence_by_au: dict[str, np.ndarray] = {}
    is_apex = np.zeros(frame_count, bool)
    is_neutral = np.ones(frame_count, bool)
    for element in action_elements:
        phases = _parse_phases(element, path, frame_count)
        is_active = phases != _NEUTRAL_PHASE
        is_apex |= phases == _APEX_PHASE
        is_neutral &= ~is_active
        action_name = element.get("Number", "")
        try:
            code = parse_facs(action_name)
        except InputError:  # not an AU, although the face is not neutral either
            unknown_actions.append(action_name)
            continue
        for au in code:
            presence_by_au[au] = presence_by_au.get(au, False) | is_active
    item.frame_codes = [
        {au: math.nan for au, is_present in presence_by_au.items() if is_present[frame]}
        for frame in range(frame_count)
    ]
    item.labels = {"apex": is_apex, "neutral": is_neutral}
    return unknown_actions


def _parse_phases(action_element: Element, path: Path, frame_count: int) -> np.ndarray:
    """Return the phase, (frame_count,), that the markers of `action_element` give each frame."""
    markers = [
        [parse_number(marker.get(attribute, "").strip()) for attribute in ("Frame", "Type")]
        for marker in action_element.iter("Marker")
    ]
    if not markers:
        raise InputError(f"{path}: an ActionUnit has no markers, so its frames are unknown.")
    frame_numbers, marker_phases = np.array(sorted(markers, key=lambda marker: marker[0])).T
    # Frame numbers count from 1, and a decoder may drop the last frame.
    validate_integers(path, frame_numbers, range(1, frame_count + 2))
    validate_integers(path, marker_phases, range(4))
    marker_counts = np.searchsorted(frame_numbers - 1, np.arange(frame_count), side="right")
    return np.r_[_NEUTRAL_PHASE, marker_phases][marker_counts]


MMI = Layout(
    name="mmi",
    subject_prefix="mmi",
    item_pattern=_SESSION_PATTERN,
    example_path="Sessions/1/session.xml",
    read_item=_read_item,
    conventions=(
        "An AU is present in its onset, apex and offset; each marker applies until the next.",
        "A frame is apex while any AU is at its apex, and neutral while none is active.",
        "Videos that are stored sideways are not rotated; look for clips without a face.",
    ),
)
