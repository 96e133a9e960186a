"""The types that describe a manifest and its items."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

FaceRule = Literal["largest", "left", "right", "aligned"]
Span = tuple[float, float]
"""An onset and an offset, in seconds."""


class RowKey(NamedTuple):
    """The video, subject and face that rows of a label file name. Each is "" if not given."""

    video: str = ""
    subject: str = ""
    face: str = ""


@dataclass(frozen=True, slots=True)
class Item:
    """One face in one video, image sequence or photo. See `load_frame_labels`."""

    name: str
    """The path as the manifest gave it."""
    path: Path
    subject: str | None = None
    emotion: str | None = None
    fold: str | None = None
    neutral: bool = False
    face: FaceRule | None = None
    """Which face the labels describe, or None if unspecified."""
    fps: float | None = None
    landmarks: Path | None = None
    location: str = ""
    """The manifest's file and line, for messages."""
    aus: tuple[tuple[str, float], ...] = ()
    """Values that apply to the whole item, such as `("AU12", 1.0)`."""
    labels: Path | None = None
    """A per-frame table, an interval table, an ELAN file or a coding tool's export."""
    coded: tuple[Span, ...] = ()
    """The spans of the video that were coded, in seconds, for labels given as intervals."""
    coded_aus: tuple[str, ...] = ()
    """The labels that are 0 wherever FACS strings or intervals do not name them."""
    features: tuple[tuple[str, Path], ...] = ()
    """The user's own per-frame arrays, by name."""
    label_keys: tuple[RowKey, ...] | None = None
    """The keys of this item's rows in `labels`. None until the manifest reader selects them."""

    @property
    def face_rule(self) -> FaceRule:
        """The rule that selects face 0."""
        return self.face or "largest"

    @classmethod
    def from_path(cls, name: str, path: Path) -> Self:
        """Return an item called `name` for the file at `path`, which no manifest describes."""
        return cls(name, Path(path).absolute(), location=name)


@dataclass(frozen=True)
class Manifest:
    """The result of `read_manifest`."""

    path: Path | None
    """None for a data frame."""
    items: tuple[Item, ...]
    notes: tuple[str, ...] = ()
    """Informational messages, such as the list of ignored columns."""
