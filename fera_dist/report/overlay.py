"""Writing a video with each face's landmarks, id and scores drawn on it."""

from collections.abc import Callable, Iterator
from itertools import groupby
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fera_dist.media import Timeline, read_frames, write_video
from fera_dist.model.postprocessing import MAX_INTENSITY
from fera_dist.model.serialization import ModelMetadata
from fera_dist.output.event_tables import MIN_ACTIVE_INTENSITY
from fera_dist.output.prediction_batch import OutlinedRows
from fera_dist.tracks.clips import Clip
from fera_dist.tracks.items import ASSUMED_FRAME_RATE
from fera_dist.tracks.outlines import X_COLUMNS, Y_COLUMNS

type _Row = dict[str, Any]  # a row of the frame table
type _Face = tuple[_Row, np.ndarray]  # a row, and the landmarks of its face
type _Colour = tuple[int, int, int]

_FACE_COLOURS = (
    (86, 180, 233),
    (240, 228, 66),
    (204, 121, 167),
    (0, 200, 150),
)  # colour-blind safe
_ACTIVE_COLOUR = (213, 94, 0)
_INACTIVE_COLOUR = (105, 105, 105)
_TEXT_COLOUR = (255, 255, 255)
_UNSCORED_COLOUR = (190, 190, 190)
_BACKGROUND_COLOUR = (0, 0, 0, 165)


class _ScoreBar(NamedTuple):
    text: str
    filled_fraction: float
    is_active: bool


def write_overlay(
    path: Path,
    metadata: ModelMetadata,
    clip: Clip,
    timeline: Timeline,
    chunks: OutlinedRows,
    advance_progress: Callable[[int], None],
) -> None:
    """Write `clip` to `path` with the rows of `chunks` drawn on it, keeping its size and timing.

    `advance_progress` is called with 1 after each frame.
    """
    renderer = _OverlayRenderer(metadata, timeline.width, timeline.height)

    def render_frames() -> Iterator[np.ndarray]:
        frames = read_frames(clip.file.path, timeline)
        for rgb, faces in zip(frames, _group_faces_by_frame(chunks), strict=True):
            yield renderer.render_frame(rgb, faces)
            advance_progress(1)

    frame_rate = clip.frame_rate or metadata.rate or ASSUMED_FRAME_RATE
    timestamps = timeline.timestamps if clip.frame_rate else None
    write_video(path, render_frames(), frame_rate, timestamps=timestamps)
    clip.file.validate_unchanged()


def _group_faces_by_frame(chunks: OutlinedRows) -> Iterator[list[_Face]]:
    """Yield the rows of each frame of `chunks`, paired with their landmarks."""
    for rows, landmarks in chunks:
        faces = zip(rows.to_pylist(), landmarks, strict=True)
        for _, frame_faces in groupby(faces, lambda face: face[0]["frame"]):
            yield list(frame_faces)


class _OverlayRenderer:
    """Draws on frames of `width` by `height` pixels, in a font that fits all the targets."""

    def __init__(self, metadata: ModelMetadata, width: int, height: int) -> None:
        self._metadata = metadata
        self._width = width
        self._height = height
        max_font_size = height / 1.3 / (len(metadata.targets) + 2)
        font_size = max(9, round(min(min(width, height) / 30, max_font_size)))
        self._font = ImageFont.load_default(font_size)
        self._line_height = round(1.3 * font_size)
        self._padding = font_size // 3
        self._stroke_width = max(1, font_size // 12)
        panel_lines = ["face 00", *(f"{target}  0.00" for target in metadata.targets)]
        self._panel_width = max(map(self._font.getlength, panel_lines)) + 2 * self._padding

    def render_frame(self, rgb: np.ndarray, faces: list[_Face]) -> np.ndarray:
        """Return a copy of `rgb` (height, width, 3) with a caption and `faces` drawn on it."""
        image = Image.fromarray(rgb)
        draw = ImageDraw.Draw(image, "RGBA")
        first_row = faces[0][0]
        has_face = first_row["face_id"] is not None
        caption = f"frame {first_row['frame']}"
        if first_row["timestamp"] is not None:
            caption += f"   {first_row['timestamp']:.2f} s"
        if not has_face:
            caption += "   no face"
        self._draw_label(draw, 0, self._height - self._line_height, caption, _TEXT_COLOUR)
        if has_face:
            for row, landmarks in faces:
                self._draw_face(draw, row, landmarks)
        return np.asarray(image)

    def _draw_face(self, draw: ImageDraw.ImageDraw, row: _Row, landmarks: np.ndarray) -> None:
        """Draw the `landmarks` and scores of `row`, or its box and status if it has no score."""
        if not row["success"]:
            left = row["box_x"]
            top = row["box_y"]
            box = (left, top, left + row["box_width"], top + row["box_height"])
            draw.rectangle(box, outline=_UNSCORED_COLOUR, width=self._stroke_width)
            text = f"face {row['face_id']}: {row['status'].replace('_', ' ')}"
            label_top = max(top - self._line_height, 0)
            self._draw_label(draw, max(left, 0), label_top, text, _UNSCORED_COLOUR)
            return
        colour = _FACE_COLOURS[row["face_id"] % len(_FACE_COLOURS)]
        radius = round(max(0.6, max(row["box_width"], row["box_height"]) / 130))
        for x, y in zip(landmarks[X_COLUMNS].tolist(), landmarks[Y_COLUMNS].tolist(), strict=True):
            if not isnan(x):
                draw.circle((round(x), round(y)), radius, colour)
        self._draw_score_panel(draw, row, colour)

    def _draw_score_panel(self, draw: ImageDraw.ImageDraw, row: _Row, colour: _Colour) -> None:
        """Draw a bar for each target to the right of the face, or to its left if that is full."""
        left = row["box_x"] + row["box_width"] + 2 * self._padding
        if left + self._panel_width > self._width:
            left = max(row["box_x"] - 2 * self._padding - self._panel_width, 0)
        right = left + self._panel_width
        panel_height = self._line_height * (len(self._metadata.targets) + 1)
        top = max(min(row["box_y"], self._height - self._line_height - panel_height), 0)
        draw.rectangle((left, top, right, top + panel_height), _BACKGROUND_COLOUR)
        self._draw_text(draw, left + self._padding, top, f"face {row['face_id']}", colour)
        for line_number, target in enumerate(self._metadata.targets, 1):
            bar = self._make_score_bar(row, target)
            bar_top = top + line_number * self._line_height
            bar_right = left + bar.filled_fraction * self._panel_width
            draw.rectangle(
                (left, bar_top + 1, bar_right, bar_top + self._line_height - 1),
                _ACTIVE_COLOUR if bar.is_active else _INACTIVE_COLOUR,
            )
            self._draw_text(draw, left + self._padding, bar_top, target, _TEXT_COLOUR)
            text_position = (right - self._padding, bar_top + self._line_height / 2)
            draw.text(text_position, bar.text, _TEXT_COLOUR, self._font, "rm")

    def _make_score_bar(self, row: _Row, target: str) -> _ScoreBar:
        """Return the bar of `target`: its intensity, its probability, or else its raw score."""
        if self._metadata.task == "intensity":
            intensity = row[f"{target}_r"]
            is_active = intensity >= MIN_ACTIVE_INTENSITY
            return _ScoreBar(f"{intensity:.1f}", intensity / MAX_INTENSITY, is_active)
        is_active = row["emotion"] == target if "emotion" in row else row[f"{target}_c"] == 1
        probability = row[f"{target}_p"]
        if probability is None:
            return _ScoreBar(f"{row[f'{target}_score']:+.1f}", float(is_active), is_active)
        return _ScoreBar(f"{probability:.2f}", probability, is_active)

    def _draw_label(
        self, draw: ImageDraw.ImageDraw, x: float, y: float, text: str, colour: _Colour
    ) -> None:
        """Draw `text` on a dark background whose top left corner is at `x`, `y`."""
        right = x + self._font.getlength(text) + 2 * self._padding
        draw.rectangle((x, y, right, y + self._line_height), _BACKGROUND_COLOUR)
        self._draw_text(draw, x + self._padding, y, text, colour)

    def _draw_text(
        self, draw: ImageDraw.ImageDraw, x: float, y: float, text: str, colour: _Colour
    ) -> None:
        draw.text((x, y + self._line_height / 2), text, colour, self._font, "lm")
