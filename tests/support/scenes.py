"""Generated video in which the frames of every event are known."""

import numpy as np

from fera_dist.datasets.synthetic import SyntheticSubject, render_frames
from fera_dist.media import read_frames, scan, write_video

FRAME_RATE = 25
SIDE = 176

# The video of `render_two_faces`, with a small face on the left and a large one on the right.
FRAME_COUNT = 540
DISCONTINUITY_FRAME = 400
LEFT_OCCLUDED_FRAMES = range(100, 105)
# The right face enters late, and is absent across the end of a segment.
RIGHT_ABSENT_FRAMES = [*range(20), *range(506, 514)]
# These leave tracklets of two frames and of one.
DARK_FRAMES = [*range(200, 204), *range(206, 210), *range(211, 215)]


def render_expressions(
    frame_count, subject=1, rate=FRAME_RATE, side=SIDE, period=1.6, is_neutral=False
):
    """Return frames of a face that smiles and parts its lips in turn, once in `period` seconds."""
    phase = 2 * np.pi * np.arange(frame_count) / rate / period
    amplitude = 0 if is_neutral else 1
    intensities = {
        "AU12": amplitude * 5 * np.sin(phase).clip(0),
        "AU25": amplitude * 4 * (-np.sin(phase)).clip(0),
    }
    return np.stack(
        [*render_frames(SyntheticSubject(subject), intensities, (side, side), rate=rate)]
    )


def render_two_faces():
    """Return the frames and timestamps of the video that the constants above describe."""
    left_face = render_expressions(80, 2, side=144)
    right_face = render_expressions(60, 3, period=1.2)
    frames = np.full((FRAME_COUNT, SIDE, 2 * SIDE, 3), 110, np.uint8)
    frames[:, 16:160, 16:160] = np.resize(left_face, (FRAME_COUNT, 144, 144, 3))
    frames[:, :, SIDE:] = np.resize(right_face, (FRAME_COUNT, SIDE, SIDE, 3))
    frames[LEFT_OCCLUDED_FRAMES, 92:125, 55:120] = 0
    frames[RIGHT_ABSENT_FRAMES, :, SIDE:] = 110
    frames[DARK_FRAMES] = 0
    ticks = np.arange(FRAME_COUNT)
    ticks[DISCONTINUITY_FRAME:] += FRAME_RATE
    return frames, ticks / FRAME_RATE


def write_lossless_video(path, frames, rate=FRAME_RATE, timestamps=None):
    """Write `frames` to `path` so that no frame's pixels depend on its neighbours."""
    write_video(path, frames, rate, codec="ffv1", timestamps=timestamps)
    return path


def read_all_frames(path):
    return [*read_frames(path, scan(path))]


def get_scores(frame_table):
    return frame_table.filter(regex="_score$").to_numpy(float)
