"""The temporal window of frames from which a frame's descriptor is computed."""

import numpy as np


def get_window_frames(
    frame_indices: np.ndarray, frame_count: int, window: int, stride: int = 1
) -> np.ndarray:
    """Return the (n, `window`) frame indices of the windows centred on `frame_indices` (n,).

    The sequence has `frame_count` consecutive frames, and a window's frames are `stride` apart.
    Near either end a frame gets the nearest complete window, because padding would make the first
    and last frames identifiable. Only a sequence shorter than a window repeats its last frame.

    >>> get_window_frames(np.array([0, 3, 6]), 7, 5).tolist()
    [[0, 1, 2, 3, 4], [1, 2, 3, 4, 5], [2, 3, 4, 5, 6]]
    """
    span = (window - 1) * stride
    last_frame = frame_count - 1
    starts = np.maximum(np.minimum(frame_indices - span // 2, last_frame - span), 0)
    return np.minimum(starts[:, None] + np.arange(window) * stride, last_frame)
