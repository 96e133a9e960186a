"""Generated videos, manifests and tables for the tests of label files."""

from fractions import Fraction

import av
import numpy as np
import openpyxl

from fera_dist.datasets import load_frame_labels, read_manifest

FRAME_COUNT = 75
TIMESTAMPS = np.arange(FRAME_COUNT) / 25


def write_blank_video(path, video_start_ms=0, audio_start_ms=None, codec="mpeg4", frame_count=3):
    """Write `frame_count` frames at 25 fps, with silent audio if `audio_start_ms` is given."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, rate=25, width=32, height=32)
        video.codec_context.time_base = Fraction(1, 50 if codec == "mpeg4" else 25)
        if audio_start_ms is not None:
            audio = container.add_stream("pcm_s16le", rate=8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
            silence.sample_rate = 8000
            silence.pts = audio_start_ms * 8
            container.mux(audio.encode(silence))
            container.mux(audio.encode())
        for index in range(frame_count):
            frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
            frame.time_base = Fraction(1, 1000)
            frame.pts = video_start_ms + 40 * index
            container.mux(video.encode(frame))
        container.mux(video.encode())


def write_manifest(directory, label_text, rows=("a.mp4,s01",), name="labels.csv", coded="all"):
    """Write a label file, and a manifest whose `rows` (path,subject[,face]) all reference it."""
    (directory / name).write_text(label_text, encoding="utf-8")
    lines = ["labels,coded,path,subject,face"]
    for row in rows:
        video_path = directory / row.split(",")[0]
        if not video_path.exists():
            write_blank_video(video_path)
        lines.append(f"{name},{coded},{row}")
    (directory / "manifest.csv").write_text("\n".join(lines), encoding="utf-8")
    return directory / "manifest.csv"


def read_labels(directory, label_text, **options):
    """Return the labels of each item of the manifest that `write_manifest` writes."""
    manifest = read_manifest(write_manifest(directory, label_text, **options))
    return [load_frame_labels(item, TIMESTAMPS) for item in manifest.items]


def create_labels(*ranges, coded=(0, FRAME_COUNT - 1), value=1):
    """Return `value` in the inclusive frame `ranges`, 0 elsewhere in `coded`, and NaN outside."""
    values = np.full(FRAME_COUNT, np.nan)
    values[coded[0] : coded[1] + 1] = 0
    for first, last in ranges:
        values[first : last + 1] = value
    return values


def create_media_descriptor(name, origin_ms, mime_type="video/mp4"):
    """Return the ELAN header element that links the file `name` with the origin `origin_ms`."""
    return (
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///{name}" MIME_TYPE="{mime_type}" '
        f'TIME_ORIGIN="{origin_ms}"/>'
    )


def write_landmark_table(directory, leading_columns, axes, point_count, rows):
    """Write `rows` under `leading_columns` and `point_count` columns for each of `axes`."""
    coordinate_columns = [f"{axis}_{index}" for axis in axes for index in range(point_count)]
    header = [*leading_columns, *coordinate_columns]
    path = directory / "points.csv"
    path.write_text("\n".join(", ".join(map(str, row)) for row in [header, *rows]))
    return path


def write_manifest_workbook(path, edit_worksheet=None):
    """Write a manifest below a title on a second worksheet, after calling `edit_worksheet`."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["About this study"])
    worksheet = workbook.create_sheet("data")
    worksheet.append(["Wave 2"])
    worksheet.merge_cells("A1:C1")
    worksheet.append(["Path", "Subject", "AU1", "AU12_r", "Emotion", "Fold"])
    worksheet.append(["v/a.mp4", 7, True, 2.5, "joy", 1.0])
    worksheet["B3"].number_format = "000"
    worksheet.append([])
    worksheet.append(["v/b.mp4", "Zoë", None, 0, "fear", 2])
    if edit_worksheet:
        edit_worksheet(worksheet)
    workbook.save(path)
    return path
