"""Generate videos whose frames encode their own number. The writer uses no product code."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange

from fera_dist.media import read_frames, scan

FRAME_NUMBER_BITS = 10
AUDIO_SAMPLE_RATE = 44_100
BT709_COLORSPACE = 1
DETERMINISTIC_OPTIONS = {
    "libx264": {"x264-params": "cpu-independent=1"},
    "libx265": {"x265-params": "log-level=none:pools=none"},
}


def render_frame(number, width=160, height=96):
    """Return RGB pixels with `number` as a barcode, above a red patch and a moving texture."""
    rows, columns = np.mgrid[:height, :width]
    texture = 128 + 60 * np.sin((columns + 2 * number) / 3) * np.cos((rows - number) / 4)
    pixels = np.repeat(texture[..., None], 3, axis=2).astype(np.uint8)
    bits = (number >> (np.arange(width) * FRAME_NUMBER_BITS // width)) & 1
    pixels[: height // 3] = 255 * bits[:, None]
    pixels[height // 2 :, : width // 4] = (200, 40, 40)
    return pixels


def decode_frame_number(pixels):
    """Return the number that `render_frame` encoded in `pixels`."""
    height, width, _ = pixels.shape
    bit_indices = np.arange(FRAME_NUMBER_BITS)
    bar_centres = ((bit_indices + 0.5) * width / FRAME_NUMBER_BITS).astype(int)
    bits = pixels[height // 6, bar_centres, 1] > 128
    return int(bits @ (1 << bit_indices))


def decode_frame_numbers(frames):
    """Return the number encoded in each of `frames`."""
    return [decode_frame_number(frame) for frame in frames]


def read_frame_numbers(path, start=0):
    """Scan `path`, and return the number encoded in each frame from the index `start` on."""
    return decode_frame_numbers(read_frames(path, scan(path), start))


def compute_mean_error(frame, expected):
    """Return the mean absolute difference of `frame` and `expected`, asserting equal shapes."""
    assert frame.shape == expected.shape
    return np.abs(frame.astype(int) - expected).mean()


@dataclass(frozen=True)
class ClipSpec:
    """The encoding of a test video. The suffix of the file `name` selects the container."""

    name: str
    codec: str = "libx264"
    codec_options: dict = field(default_factory=dict)
    muxer_options: dict = field(default_factory=dict)
    encoder_attributes: dict = field(default_factory=dict)  # set on the codec context
    pixel_format: str = "yuv420p"
    size: tuple = (160, 96)
    frame_rate: Fraction = Fraction(25)
    audio_codec: str | None = None

    def write_file(self, directory, frames=range(60), timestamps=None, configure_stream=None):
        """Write the video in `directory`, and return its path.

        Args:
            directory: An existing directory.
            frames: Numbers for `render_frame`, or RGB arrays.
            timestamps: Seconds for each frame. By default, even steps at `frame_rate`.
            configure_stream: A function that is called with the video stream before encoding.
        """
        path = directory / self.name
        # As root, SVT-AV1 gives its calling thread real-time priority, which starves other tests.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._encode_video, path, frames, timestamps, configure_stream).result()
        return path

    def _encode_video(self, path, frames, timestamps, configure_stream):
        samples_per_frame = round(AUDIO_SAMPLE_RATE / self.frame_rate)
        with av.open(f"file:{path}", "w", container_options=self.muxer_options) as container:
            video_stream = self._add_video_stream(container, has_timestamps=timestamps is not None)
            if configure_stream:
                configure_stream(video_stream)
            audio_stream = None
            if self.audio_codec:
                audio_stream = container.add_stream(self.audio_codec, AUDIO_SAMPLE_RATE)
            for index, number_or_pixels in enumerate(frames):
                frame = self._create_frame(number_or_pixels)
                frame.pts = index if timestamps is None else round(timestamps[index] * 1000)
                container.mux(video_stream.encode(frame))
                if audio_stream:
                    container.mux(
                        audio_stream.encode(create_silent_audio_frame(index, samples_per_frame))
                    )
            container.mux(video_stream.encode())
            if audio_stream:
                container.mux(audio_stream.encode())

    def _add_video_stream(self, container, has_timestamps):
        options = {"g": "12"} | DETERMINISTIC_OPTIONS.get(self.codec, {}) | self.codec_options
        stream = container.add_stream(self.codec, self.frame_rate, options)
        stream.codec_context.width, stream.codec_context.height = self.size
        stream.codec_context.pix_fmt = self.pixel_format
        attributes = {"thread_count": 1, "bit_rate": 400_000} | self.encoder_attributes
        if has_timestamps:
            attributes["time_base"] = Fraction(1, 1000)
        for name, value in attributes.items():
            setattr(stream.codec_context, name, value)
        return stream

    def _create_frame(self, number_or_pixels):
        pixels = number_or_pixels
        if isinstance(number_or_pixels, int):
            pixels = render_frame(number_or_pixels, *self.size)
        default_range = ColorRange.JPEG if "j" in self.pixel_format else ColorRange.MPEG
        is_bt709 = self.encoder_attributes.get("colorspace") == BT709_COLORSPACE
        return av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(
            format=self.pixel_format,
            dst_color_range=self.encoder_attributes.get("color_range", default_range),
            dst_colorspace="ITU709" if is_bt709 else "ITU601",
            threads=1,
        )


def create_silent_audio_frame(index, sample_count):
    """Return the silent audio frame at `index` in a stream with `sample_count` samples a frame."""
    frame = av.AudioFrame.from_ndarray(np.zeros((1, sample_count), np.int16), "s16", "mono")
    frame.sample_rate = AUDIO_SAMPLE_RATE
    frame.pts = index * sample_count
    return frame


def concatenate_files(output_path, input_paths):
    """Write the bytes of all `input_paths` to `output_path`, and return `output_path`."""
    output_path.write_bytes(b"".join(path.read_bytes() for path in input_paths))
    return output_path


def grow_mp4_boxes(data, box_types, extra_length):
    """Add `extra_length` to the length of the last box of each of `box_types` in `data`."""
    for box_type in box_types:
        offset = data.rindex(box_type) - 4
        length = int.from_bytes(data[offset : offset + 4])
        data[offset : offset + 4] = (length + extra_length).to_bytes(4)


def read_packet_spans(path):
    """Return the (byte offset, size) of each video packet of the file at `path`."""
    with av.open(f"file:{path}") as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


OPEN_GOP_OPTIONS = {"x264-params": "open-gop=1:bframes=3:b-adapt=0:scenecut=0:cpu-independent=1"}
FAST_VPX_OPTIONS = {"deadline": "realtime", "cpu-used": "8"}
CLIP_SPECS = {
    spec.name: spec
    for spec in (
        ClipSpec("h264.mp4", audio_codec="aac"),
        ClipSpec("faststart.mp4", muxer_options={"movflags": "faststart"}),
        ClipSpec("fragmented.mp4", muxer_options={"movflags": "frag_keyframe+empty_moov"}),
        ClipSpec("open-gop.mp4", codec_options=OPEN_GOP_OPTIONS),
        ClipSpec("intra-refresh.mp4", codec_options={"intra-refresh": "1"}),
        ClipSpec("hevc.mp4", "libx265", {"preset": "ultrafast"}),
        ClipSpec("av1.mp4", "libsvtav1", {"preset": "12"}, encoder_attributes={"bit_rate": 0}),
        ClipSpec("h264.mov"),
        ClipSpec("prores.mov", "prores", pixel_format="yuv422p10le"),
        ClipSpec("h264.mkv", audio_codec="mp2"),
        ClipSpec("open-gop.mkv", codec_options=OPEN_GOP_OPTIONS),
        ClipSpec("ffv1.mkv", "ffv1"),
        ClipSpec("vp8.webm", "libvpx", FAST_VPX_OPTIONS),
        ClipSpec("vp9.webm", "libvpx-vp9", FAST_VPX_OPTIONS),
        ClipSpec("live.webm", "libvpx", FAST_VPX_OPTIONS, muxer_options={"live": "1"}),
        ClipSpec("mpeg4.avi", "mpeg4", {"bf": "2"}, audio_codec="mp2"),
        ClipSpec("h264.avi", codec_options=OPEN_GOP_OPTIONS),
        ClipSpec("mjpeg.avi", "mjpeg", pixel_format="yuvj420p"),
        ClipSpec("raw.avi", "rawvideo"),
        ClipSpec("mpeg1.mpg", "mpeg1video", {"bf": "2"}, audio_codec="mp2"),
        ClipSpec("mpeg2.vob", "mpeg2video", {"bf": "2"}),
        ClipSpec("h264.ts", audio_codec="aac"),
        ClipSpec("open-gop.ts", codec_options=OPEN_GOP_OPTIONS),
        ClipSpec("mpeg2.ts", "mpeg2video", {"bf": "2"}),
        ClipSpec("camcorder.m2ts"),
        ClipSpec("sorenson.flv", "flv"),
        ClipSpec("h264.flv", audio_codec="aac"),
        ClipSpec("wmv2.wmv", "wmv2"),
        ClipSpec("mpeg2.mxf", "mpeg2video"),
        ClipSpec("bare.h264"),
    )
}
