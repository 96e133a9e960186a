"""The frame index of one video, image sequence or photo, and its serialization."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

# A kind is stored as its index in this list.
MediaKind = Literal["video", "sequence", "photo"]


class FormatSegment(NamedTuple):
    """Consecutive video frames with the same size, pixel aspect ratio and pixel format.

    The field order is the column order of a stored array.
    """

    start_frame: int
    width: int  # with square pixels, before rotation
    height: int
    is_interlaced: int  # 0 or 1


class SeekPoint(NamedTuple):
    """A key frame at which decoding can start, with the checksums that verify a seek to it.

    The field order is the column order of a stored array.
    """

    frame_index: int
    timestamp: int  # in the stream's time base
    byte_offset: int  # of its packet in the file, or -1 if unknown
    packet_crc: int
    pixel_crc: int


def _create_empty_array() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Timeline:
    """The count, timestamps and size of the frames of one input.

    Attributes:
        kind: "video", "sequence" or "photo".
        timestamps: (n,) float64 seconds from the first frame, never decreasing. 0 for a photo,
            and NaN for a sequence whose frame rate is unknown.
        rate: Frames per second, from the typical frame interval. None for a photo, and for a
            sequence whose frame rate is unknown.
        width, height: The size of every frame that `read_frames` yields. If the size changes
            midstream, this is the largest size, and the other frames are letterboxed.
        discontinuities: (n,) bool. True where the timestamps jump, or the frame size changes,
            just before a frame.
        orientation: The video's rotation and mirroring, as the bit flags of `display`.
        packets: (n,) the index of the packet that each video frame is decoded from.
        segments: One row for each `FormatSegment` of a video.
        seek_points: One row for each `SeekPoint` of a video, in frame order.
        is_packet_indexed: True if it was built from packet timestamps and the video is not yet
            decoded, so that every read must verify it. This field is not stored.

    >>> timeline = Timeline("sequence", np.arange(3) / 25, 25.0, 64, 48, np.zeros(3, bool))
    >>> copy = Timeline.from_arrays(timeline.to_arrays())
    >>> len(copy), copy.kind, copy.rate
    (3, 'sequence', 25.0)
    """

    kind: MediaKind
    timestamps: np.ndarray
    rate: float | None
    width: int
    height: int
    discontinuities: np.ndarray
    orientation: int = 0
    packets: np.ndarray = field(default_factory=_create_empty_array, repr=False)
    segments: np.ndarray = field(default_factory=_create_empty_array, repr=False)
    seek_points: np.ndarray = field(default_factory=_create_empty_array, repr=False)
    is_packet_indexed: bool = False

    def __len__(self) -> int:
        return len(self.timestamps)

    def find_seek_points(self, frame_index: int, max_count: int) -> list[SeekPoint]:
        """Return up to `max_count` seek points at or before `frame_index`, nearest first."""
        rows = self.seek_points[self.seek_points[:, 0] <= frame_index]
        return [SeekPoint(*row) for row in reversed(rows[-max_count:].tolist())]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return numeric arrays, each with at least one axis, that `from_arrays` accepts.

        The keys belong to the store format, and must not change when a field is renamed.
        """
        kind_index = get_args(MediaKind).index(self.kind)
        return {
            "header": np.array([kind_index, self.width, self.height, self.orientation], np.int64),
            "rate": np.array([np.nan if self.rate is None else self.rate]),
            "timestamps": self.timestamps,
            "breaks": self.discontinuities,
            "packets": self.packets,
            "segments": self.segments,
            "anchors": self.seek_points,
        }

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, np.ndarray], is_packet_indexed: bool = False
    ) -> Timeline:
        """Return the timeline that `to_arrays` serialized as `arrays`.

        Set `is_packet_indexed` if it came from `index_packets` and is not yet verified.
        """
        kind_index, width, height, orientation = arrays["header"].tolist()
        frame_rate = float(arrays["rate"][0])
        return Timeline(
            kind=get_args(MediaKind)[kind_index],
            timestamps=arrays["timestamps"],
            rate=None if np.isnan(frame_rate) else frame_rate,
            width=width,
            height=height,
            discontinuities=arrays["breaks"],
            orientation=orientation,
            packets=arrays["packets"],
            segments=arrays["segments"],
            seek_points=arrays["anchors"],
            is_packet_indexed=is_packet_indexed,
        )
