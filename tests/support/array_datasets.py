"""Tiny datasets whose features are given as arrays, so that the right answer can be computed."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd

import fera_dist
from fera_dist.media import write_video

AUS = ("AU01", "AU12")
EMOTIONS = ("anger", "fear", "joy")
WIDTH = 8
LINEAR = {"kind": "own", "name": "x", "kernel": "linear"}
RBF = LINEAR | {"kernel": "rbf"}
PINNED_SETTINGS = {
    "features": [LINEAR],
    "size": 32,
    "C": [1.0],
    "widths": [1.0],
    "smoothing": [0.0],
    "inner_folds": 2,
    "rows": 100_000,
    "solver": "level",
    "weight_floor": 0.0,
    "balanced": True,
    "baseline": "none",
}


@dataclass
class ArrayClip:
    """A clip with a row of features `x` for each frame. A frame with NaN is not scored."""

    name: str
    subject: str
    labels: pd.DataFrame
    x: np.ndarray
    cells: dict = field(default_factory=dict)  # further cells of its row in the manifest
    rate: float = 25
    content_id: str | None = None  # clips with the same value are identical files


def make_clips(subjects, each=2, frames=20, signal=1.5):
    """Return `each` clips of `frames` frames for each of `subjects`.

    Each AU and emotion adds `signal` to one column of the features, over a subject's own offset.
    """
    clips = []
    for subject in subjects:
        generator = np.random.default_rng(crc32(subject.encode()))
        offset = generator.normal(size=WIDTH) / 2
        for index in range(each):
            x = offset + generator.normal(size=(frames, WIDTH))
            labels = {}
            for column, au in enumerate(AUS):
                intensity = np.zeros(frames, int)
                start = generator.integers(1, frames // 2 + 1)
                intensity[start : start + frames // 3] = generator.integers(1, 6)
                x[:, column] += signal * np.sqrt(intensity)
                labels |= {au: np.sign(intensity), f"{au}_r": intensity}
            x[:, len(AUS) + index % 3] += signal / 2
            name = f"{subject}_{index}.mp4"
            cells = {"emotion": EMOTIONS[index % 3]}
            clips.append(
                ArrayClip(name, subject, pd.DataFrame(labels), x.astype(np.float32), cells)
            )
    return clips


def write_dataset(directory, clips):
    """Write `clips` to the new `directory`, and return the path of their manifest."""
    directory.mkdir(parents=True)
    rows = []
    for clip in clips:
        generator = np.random.default_rng(crc32((clip.content_id or clip.name).encode()))
        pixels = generator.integers(0, 256, (len(clip.x), 32, 32, 3), np.uint8)
        write_video(directory / clip.name, pixels, clip.rate)
        np.save(directory / f"{clip.name}.npy", clip.x)
        clip.labels.to_csv(directory / f"{clip.name}.csv", index_label="frame")
        row = {"path": clip.name, "subject": clip.subject, "face": "aligned"}
        row |= {"labels": f"{clip.name}.csv", "feature_x": f"{clip.name}.npy"}
        rows.append(row | clip.cells)
    pd.DataFrame(rows).to_csv(directory / "manifest.csv", index=False)
    return directory / "manifest.csv"


def build_frame_table(clips):
    """Return a row for each frame: `path`, `frame`, `subject`, `true_emotion`, labels and `x`."""
    tables = [
        clip.labels.assign(
            path=clip.name,
            frame=clip.labels.index,
            subject=clip.subject,
            true_emotion=clip.cells.get("emotion"),
            x=list(clip.x.astype(float)),
        )
        for clip in clips
    ]
    return pd.concat(tables, ignore_index=True)


@dataclass
class RunOutput:
    """The output directory `out`, read without the product's code."""

    out: Path

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text("utf-8"))

    @property
    def predictions(self):
        return pd.read_csv(self.out / "predictions.csv", dtype={"fold": str, "subject": str})

    def join_clips(self, clips):
        """Return the predictions, each with its frame's labels and features from `clips`."""
        labels = build_frame_table(clips).rename(columns=lambda name: name.replace("_r", "_level"))
        return self.predictions.merge(labels, on=["path", "frame", "subject"], validate="1:1")

    def get_fits(self, fold):
        return {fit["target"]: fit for fit in self.results["fits"] if fit["fold"] == fold}

    def get_variant(self, index):
        return RunOutput(self.out / self.results["variants"][index]["folder"])


def run_experiment(output_directory, source, store):
    fera_dist.run(source, output_directory, store=store, workers=1, progress=False)
    return RunOutput(output_directory)
