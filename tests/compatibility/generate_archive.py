"""Write the archive of one release: its store, models and results for generated data.

    python tests/compatibility/generate_archive.py tests/compatibility/VERSION.tar.xz

Run it once, with that release installed. An archive is never regenerated. The script uses only the
public interface. The faces are drawn and their landmarks given, so no face model is involved.
"""

import json
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

import fera_dist

IMAGE_SIZE = 48
FRAME_COUNT = 8
EMOTIONS = ("anger", "joy")
SHARED_SETTINGS = {"size": 32, "folds": 2, "inner_folds": 2, "C": [1.0], "widths": [1.0]}
SMALL_BANK = {"frequencies": [0.8], "orientations": 2, "grid": 1}
SMALL_HISTOGRAM = {"bins": "uniform-rotation-invariant"}
# Between them, the experiments use every task, feature kind and kernel.
EXPERIMENTS = {
    "au": {
        "smoothing": [0.0, 0.2],
        "features": [
            {"kind": "lgbp-top", **SMALL_BANK, **SMALL_HISTOGRAM, "grid": 2, "mirror": True},
            {"kind": "shape", "components": 4},
            {"kind": "lbp", "grid": 1, "kernel": "linear", "select": "f-score"},
        ],
    },
    "intensity": {
        "task": "intensity",
        "features": [
            {"kind": "lbp-top", "grid": 1, **SMALL_HISTOGRAM},
            {"kind": "gabor", **SMALL_BANK},
            {"kind": "grey", "grid": 1},
            {"kind": "own", "name": "net", "kernel": "polynomial"},
        ],
    },
    "emotion": {
        "task": "emotion",
        "baseline": "neutral",
        "features": [
            {"kind": "lgbp", **SMALL_BANK, **SMALL_HISTOGRAM},
            {"kind": "expression", "components": 4},
            "motion",
        ],
    },
    "aam": {"rows": 8, "folds": "none", "features": ["aam-mouth"]},
    "study": {"features": [{"kind": "lbp", **SMALL_HISTOGRAM}], "study": {"grid": [1, 2]}},
}
RESULT_TABLES = {
    "au": ("figures", "subjects", "folds", "fits", "weights", "detections", "losses", "stages"),
    "intensity": ("figures", "subjects", "folds", "fits", "weights"),
    "emotion": ("figures", "subjects", "folds", "fits", "weights", "confusion"),
    "aam": ("figures",),
    "study": ("figures", "comparisons"),
}


def get_arc(centre, radii, start_degrees, stop_degrees, count):
    angles = np.radians(np.linspace(start_degrees, stop_degrees, count))
    return np.add(centre, np.c_[np.cos(angles), np.sin(angles)] * radii)


def get_face_parts(intensity):
    """Return polylines that join to the 68 iBUG points. `intensity` (0 to 5) widens the mouth."""
    return [
        get_arc((24, 18), (19, 26), 180, 0, 17),
        get_arc((15, 13), (6, 3), 180, 360, 5),
        get_arc((33, 13), (6, 3), 180, 360, 5),
        np.c_[np.full(4, 24), np.linspace(16, 25, 4)],
        get_arc((24, 27), (4, 1), 180, 0, 5),
        get_arc((16, 17), (4, 2), 180, 480, 6),
        get_arc((32, 17), (4, 2), 180, 480, 6),
        get_arc((24, 34), (7 + 0.5 * intensity, 3 + 0.2 * intensity), 180, 510, 12),
        get_arc((24, 34), (5 + 0.5 * intensity, 1 + 0.2 * intensity), 180, 495, 8),
    ]


def write_sequence(name, subject_index, clip_index):
    """Write one image sequence with its labels, landmarks and features; return its manifest row."""
    generator = np.random.default_rng([subject_index, clip_index])
    intensities = np.array([[0, 0, 0, 1, 2, 3, 3, 0], [0, 0, 0, 3, 4, 5, 5, 0]][clip_index])
    directory = Path("inputs", name)
    directory.mkdir(parents=True)
    landmarks = []
    for frame, intensity in enumerate(intensities):
        parts = [part + generator.normal(0, 0.4, part.shape) for part in get_face_parts(intensity)]
        image = Image.new("L", (IMAGE_SIZE, IMAGE_SIZE), 150 + 10 * subject_index)
        for part in parts:
            ImageDraw.Draw(image).line(part.ravel().tolist(), fill=30, width=2)
        image.save(directory / f"{frame:03d}.png")
        landmarks.append(np.concatenate(parts).T.ravel().round(1))
    columns = [f"{axis}_{point}" for axis in "xy" for point in range(68)]
    landmark_table = pd.DataFrame(landmarks, columns=columns)
    landmark_table.iloc[-1] = np.nan  # a frame without a face
    landmark_table.to_csv(f"{directory}-landmarks.csv", index_label="frame")
    labels = {"AU12": np.sign(intensities), "AU12_r": intensities}
    labels["neutral"] = (np.arange(FRAME_COUNT) == 0).astype(int)
    pd.DataFrame(labels).to_csv(f"{directory}-labels.csv", index_label="frame")
    own_features = intensities[:, None] + generator.normal(size=(FRAME_COUNT, 3))
    np.save(f"{directory}-net.npy", own_features.astype(np.float32))
    return {
        "path": directory.as_posix(),
        "subject": f"s{subject_index}",
        "fps": 10,
        "emotion": EMOTIONS[clip_index],
        "labels": f"{directory}-labels.csv",
        "landmarks": f"{directory}-landmarks.csv",
        "feature_net": f"{directory}-net.npy",
    }


def write_release_outputs():
    """Fill the working directory with inputs, a store, results and the expected tables."""
    rows = [write_sequence(f"s{i}_{j}", i, j) for i in range(5) for j in range(2)]
    pd.DataFrame(rows[:8]).to_csv("train.csv", index=False)
    pd.DataFrame(rows[8:]).to_csv("test.csv", index=False)
    experiments = {name: SHARED_SETTINGS | settings for name, settings in EXPERIMENTS.items()}
    Path("experiments.json").write_text(json.dumps(experiments, indent=1))
    # Data frames with relative paths keep the temporary directory's name out of the results.
    train_manifest, test_manifest = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    datasets = {"train": {"drawn": train_manifest}, "test": {"held": test_manifest}}
    options = {"store": "store", "workers": 1, "progress": False}
    for name, experiment in experiments.items():
        results = fera_dist.run(experiment | datasets, f"results/{name}", **options)
        expected_directory = Path("expected", name)
        expected_directory.mkdir(parents=True)
        for table in RESULT_TABLES[name]:
            getattr(results, table).reset_index().to_csv(
                expected_directory / f"{table}.csv", index=False
            )
        if name != "study":
            fera_dist.predict(results, "test.csv", expected_directory / "frames.csv", **options)
    fera_dist.extract("test.csv", [{"kind": "lbp", "grid": 1}], **options)


def reset_metadata(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def main():
    archive_path = Path(sys.argv[1]).absolute()
    with TemporaryDirectory() as directory, chdir(directory):
        write_release_outputs()
        with tarfile.open(archive_path, "x:xz", preset=9) as archive:
            for path in sorted(Path().iterdir()):
                archive.add(path, filter=reset_metadata)


if __name__ == "__main__":
    main()
