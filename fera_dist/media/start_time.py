"""The time of a video's first frame on the clock that a media player displays."""

from itertools import chain
from pathlib import Path

import av

from fera_dist.media.container import open_video
from fera_dist.media.decoding import iter_packets
from fera_dist.media.errors import create_corruption_error
from fera_dist.media.files import get_media_kind

# These formats define time 0. In others, such as MPEG-TS, the first timestamp is arbitrary.
_ZERO_BASED_FORMATS = frozenset({"mov", "matroska"})


def read_first_frame_time(path: Path, *, rebase: bool) -> float:
    """Return the container time of frame 0 of `path` in seconds, or 0 for a photo or sequence.

    With `rebase`, time 0 is the start of the earliest stream in every container format.
    """
    if get_media_kind(path) != "video":
        return 0.0
    with open_video(path) as (container, stream):
        format_names = set(container.format.name.split(","))
        if "avi" in format_names:  # AVI stores no presentation timestamps.
            return 0.0
        origin = (container.start_time or 0) / av.time_base
        if format_names & _ZERO_BASED_FORMATS:
            origin = max(origin, 0.0) if rebase else 0.0
        for packet in chain(iter_packets(container, stream), [None]):
            try:
                frames = stream.codec_context.decode(packet)
            except av.InvalidDataError:  # A recording can start between key frames.
                continue
            if frames:
                pts = frames[0].pts
                if pts is None or stream.time_base is None:
                    return 0.0
                return float(pts * stream.time_base) - origin
    raise create_corruption_error(path, "no frame can be decoded")
