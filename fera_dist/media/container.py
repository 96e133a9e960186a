"""Open a video so that FFmpeg reads only that file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from fera_dist.errors import MediaError
from fera_dist.media.errors import create_corruption_error
from fera_dist.media.validation import MAX_VIDEO_PIXELS, validate_frame_size

# None of these opens a referenced file or URL (MOV would, if `enable_drefs` were set). The audio
# formats are allowed so that the error for an audio file can identify it as one.
_ALLOWED_DEMUXERS = (
    "mov,matroska,avi,mpeg,mpegts,flv,live_flv,asf,ogg,mxf,dv,gif,apng,yuv4mpegpipe,"
    "h264,hevc,mpegvideo,m4v,mjpeg,jpeg_pipe,wav,w64,mp3,aac,ac3,flac,aiff,amr,au,caf"
)
_STILL_IMAGE_DISPOSITIONS = (
    Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.still_image
)
_DECODER_OPTIONS = {"max_pixels": str(MAX_VIDEO_PIXELS), "threads": "1"}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Yield the container at `path` and its primary video stream, with a single-thread decoder."""
    try:
        container = av.open(
            # Without the prefix, a file name such as "concat:a|b" would select a protocol.
            f"file:{path.absolute()}",
            options=_DECODER_OPTIONS,
            container_options={"format_whitelist": _ALLOWED_DEMUXERS, "protocol_whitelist": "file"},
        )
    except av.FFmpegError:
        raise MediaError(
            f"{path} is not a video in a known format, or its header is truncated or corrupt. "
            "Check that it plays, and convert it to MP4."
        ) from None
    with container:
        stream = _select_video_stream(path, container)
        decoder = stream.codec_context
        validate_frame_size(path, decoder.width, decoder.height, MAX_VIDEO_PIXELS)
        decoder.thread_count = 1  # multithreaded decoding would also suppress errors
        decoder.options = {**_DECODER_OPTIONS, "flags": "+bitexact"}
        for other_stream in container.streams:
            if other_stream is not stream:
                other_stream.discard = Discard.all
        yield container, stream


def _select_video_stream(path: Path, container: InputContainer) -> VideoStream:
    """Return the primary video stream of `container`. Errors name `path`."""
    video_streams = [
        stream
        for stream in container.streams.video
        if not stream.disposition & _STILL_IMAGE_DISPOSITIONS
    ]
    if not video_streams and container.streams.audio:
        raise MediaError(f"{path} contains audio only. Use the file that contains the video.")
    if not video_streams:
        raise create_corruption_error(path, "it contains no video stream")
    stream = min(video_streams, key=_rank_video_stream)
    if stream.codec_context is None:
        raise MediaError(f"{path} uses a codec that cannot be decoded. Convert it to H.264.")
    return stream


def _rank_video_stream(stream: VideoStream) -> tuple[bool, ...]:
    """Return a sort key that is lowest for the `stream` most likely to be the primary video.

    Cover art is not always flagged as such, but it is a single frame in an image codec.
    """
    codec_name = stream.codec_context and stream.codec_context.name
    return (
        stream.frames == 1,
        codec_name in (None, "mjpeg", "png", "bmp"),
        not stream.disposition & Disposition.default,
    )
