"""Read videos, image sequences and photos as indexed, upright RGB frames with timestamps."""

from fera_dist.media.files import find_media, get_media_kind, hash_content, hash_file_status
from fera_dist.media.reading import read_frames, scan, verify_media
from fera_dist.media.timeline import MediaKind, Timeline
from fera_dist.media.timestamps import get_max_frame_interval
from fera_dist.media.writing import write_video

# Part of the store key of every artifact that is computed from frames. Increment it when pixel
# values or frame indices change.
MEDIA_VERSION: int = 1

__all__ = [
    "MEDIA_VERSION",
    "MediaKind",
    "Timeline",
    "find_media",
    "get_max_frame_interval",
    "get_media_kind",
    "hash_content",
    "hash_file_status",
    "read_frames",
    "scan",
    "verify_media",
    "write_video",
]
