"""A plot of one face's predictions over the frames of a clip."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from fera_dist.model.postprocessing import MAX_INTENSITY
from fera_dist.model.serialization import ModelMetadata

if TYPE_CHECKING:
    import pandas as pd

_UNSCORED_COLOUR = "0.88"
_EVENT_COLOUR = "#fbd9b5"


def plot_activity(
    figure: Figure,
    metadata: ModelMetadata,
    clip_frames: pd.DataFrame,
    events: pd.DataFrame,
    face_id: int,
) -> None:
    """Add a row of axes to `figure` for each target, with the scores of the face `face_id`.

    `clip_frames` holds the predictions of one clip, and `events` the events of that face, which
    are shaded. Frames in which the face has no score are grey, and interrupt the line.
    """
    timestamps = clip_frames.groupby("frame")["timestamp"].first()
    has_timestamps = timestamps.notna().all() and len(timestamps) > 1
    x = timestamps.to_numpy() if has_timestamps else timestamps.index.to_numpy(float)
    x_step = float(np.median(np.diff(x))) if has_timestamps else 1.0
    face_frames = clip_frames[clip_frames["face_id"] == face_id].drop_duplicates("frame")
    face_frames = face_frames.set_index("frame").reindex(timestamps.index)
    is_unscored = face_frames["success"].ne(1).to_numpy()
    unscored_edges = np.flatnonzero(np.diff(is_unscored, prepend=False, append=False))
    is_intensity = metadata.task == "intensity"

    figure.set_size_inches(9, 0.9 + 0.85 * len(metadata.targets))
    figure.set_layout_engine("constrained")
    all_axes = figure.subplots(
        len(metadata.targets), sharex=True, sharey=metadata.task == "emotion", squeeze=False
    )[:, 0]
    for axes, target, postprocessing in zip(
        all_axes, metadata.targets, metadata.decisions, strict=True
    ):
        target_events = events[events["target"] == target]
        onsets = target_events["onset_frame"].to_numpy()
        offsets = target_events["offset_frame"].to_numpy()
        for first, last, colour in (
            (unscored_edges[::2], unscored_edges[1::2] - 1, _UNSCORED_COLOUR),
            (onsets, offsets, _EVENT_COLOUR),
        ):
            spans = list(zip(x[first] - x_step / 2, x[last] - x[first] + x_step, strict=True))
            transform = axes.get_xaxis_transform()
            axes.broken_barh(spans, (0, 1), color=colour, lw=0, transform=transform)
        values = face_frames[f"{target}_r" if is_intensity else f"{target}_score"]
        axes.plot(x, values.to_numpy(float), "." if len(x) == 1 else "-", color="#0072b2", lw=1.2)
        if is_intensity:
            axes.set_ylim(-0.2, MAX_INTENSITY + 0.2)
        elif metadata.task == "au":
            axes.axhline(postprocessing.threshold, color="0.4", lw=0.8, ls="--")
        axes.set_ylabel(target, rotation=0, ha="right", va="center", parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
    all_axes[-1].set_xlim(x[0] - x_step / 2, x[-1] + x_step / 2)
    all_axes[-1].set_xlabel("seconds" if has_timestamps else "frame")
    path = clip_frames["path"].iloc[0]
    quantity = "intensity" if is_intensity else "score"
    title = f"{path}, face {face_id}: {quantity} (orange: active, grey: not scored)"
    all_axes[0].set_title(title, loc="left", fontsize="medium", parse_math=False)
