"""Wall time of prediction through the CLI and through Python, and the cost of each step per frame.

From the checkout: python -m benchmarks.commands DIRECTORY
The generated videos and the model (12 AUs, 6,000 training samples) are cached in DIRECTORY.
"""

import os
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from itertools import islice, starmap
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from threadpoolctl import threadpool_limits

import fera_dist
from benchmarks.scale import BP4D, ScaleBenchmark, count_frames
from benchmarks.timing import FERA, measure_cpu_time, print_table
from fera_dist.faces import Registration, Tracker, find_faces
from fera_dist.faces.crop import Crop
from fera_dist.faces.networks import fit_plain_mesh, thread_networks
from fera_dist.media import read_frames, scan
from fera_dist.media.packet_index import index_packets
from fera_dist.model.scoring import PaddedFaceBatch, ScorerOptions
from fera_dist.model.serialization import Model
from fera_dist.tracks.face_batch import FaceBatch

SINGLE_CLIP_RECIPE = replace(BP4D, subjects=1, clips=1, folds=None, prefix="new")
INPUT_RECIPES = {
    "One photo": replace(SINGLE_CLIP_RECIPE, frames=1),
    "One short clip (100 frames)": replace(SINGLE_CLIP_RECIPE, frames=100),
    "1,000 photos": replace(SINGLE_CLIP_RECIPE, subjects=50, clips=20, frames=1, size=(320, 240)),
    "200 clips of 25 frames": replace(
        SINGLE_CLIP_RECIPE, subjects=10, clips=20, frames=25, size=(320, 240)
    ),
    "A 1080p video (3,000 frames)": replace(
        SINGLE_CLIP_RECIPE, frames=3000, size=(1920, 1080), bit_rate=6_000_000
    ),
}
LONG_VIDEO_RECIPE = replace(SINGLE_CLIP_RECIPE, frames=20_000)
PHOTO_TRAINING_RECIPE = replace(BP4D, clips=40, frames=1, size=(320, 240))
PROFILED_FRAME_COUNT = 512


def time_command(*command, numba_cache_directory=None):
    """Return the wall time in seconds of `command`, run in an empty directory.

    With an empty `numba_cache_directory`, the time includes compilation.
    """
    environment = dict(os.environ)
    if numba_cache_directory:
        environment["NUMBA_CACHE_DIR"] = numba_cache_directory
    arguments = [str(argument) for argument in command]
    with TemporaryDirectory() as directory:
        start = time.perf_counter()
        subprocess.run(arguments, cwd=directory, env=environment, check=True, stdout=sys.stderr)
        return time.perf_counter() - start


def time_python_prediction(model_directory, manifest):
    """Return the wall time in seconds of `fera_dist.predict` on `manifest`, from an empty store."""
    with TemporaryDirectory() as store:
        start = time.perf_counter()
        _ = fera_dist.predict(model_directory, manifest, store=store, progress=False).frames
        return time.perf_counter() - start


def get_or_train_model(benchmark, recipe, name):
    """Return the model directory of `benchmark`'s run `name`, trained on `recipe` if absent."""
    output_directory = benchmark.directory / name
    model_directory = output_directory / "model"
    if not model_directory.exists():
        config = {"train": {"generated": benchmark.generate_dataset(recipe) / "manifest.csv"}}
        fera_dist.run(config, output_directory, store=benchmark.directory / "store", processes=True)
    return model_directory


def print_prediction_times(benchmark, video_model):
    """Print the prediction time for each of INPUT_RECIPES, using `video_model` for the videos."""
    photo_model = get_or_train_model(benchmark, PHOTO_TRAINING_RECIPE, "for-photos")

    def measure_input(name, recipe):
        model_directory = video_model if recipe.frames > 1 else photo_model
        manifest = benchmark.generate_dataset(recipe) / "manifest.csv"
        command = [FERA, "predict", model_directory, manifest, "--out", "predictions.csv"]
        # Compilation costs the same for any input, and only the short runs are noisy.
        cold_time = ""
        repeats = 1
        if count_frames(recipe) <= 100:
            repeats = 5
            with TemporaryDirectory() as cache_directory:
                cold_time = f"{time_command(*command, numba_cache_directory=cache_directory):.1f} s"
        command_seconds = median(time_command(*command) for _ in range(repeats))
        python_seconds = median(
            time_python_prediction(model_directory, manifest) for _ in range(repeats)
        )
        return [name, cold_time, f"{command_seconds:.1f} s", f"{python_seconds:.1f} s"]

    header = ["Input", "Command, compiling", "Command, warm", "Python, warm"]
    rows = starmap(measure_input, INPUT_RECIPES.items())
    print_table("fera predict on all cores, from an empty store", header, rows)


def print_startup_times():
    """Print the wall times of the demo, of the help text and of importing the package."""
    with TemporaryDirectory() as cache_directory:
        cold_seconds = time_command(FERA, "demo", numba_cache_directory=cache_directory)
        warm_seconds = time_command(FERA, "demo", numba_cache_directory=cache_directory)
    rows = [
        ["fera demo, compiling", f"{cold_seconds:.1f} s"],
        ["fera demo, warm", f"{warm_seconds:.1f} s"],
        ["fera --help", f"{time_command(FERA, '--help'):.2f} s"],
        ["import fera_dist", f"{time_command(sys.executable, '-c', 'import fera_dist'):.2f} s"],
    ]
    print_table("Start-up", ["Command", "Wall time"], rows)


def time_per_frame(function):
    """Return the CPU milliseconds of `function` per profiled frame (best of 3), and its result."""
    seconds, result = measure_cpu_time(function, 3)
    return 1000 * seconds / PROFILED_FRAME_COUNT, result


def print_frame_costs(benchmark, model_directory):
    """Print the time per frame of each step of predicting with the model in `model_directory`.

    The lower bound is decoding and one pass of each face mesh, with the crops made beforehand.
    """
    (video,) = benchmark.generate_dataset(LONG_VIDEO_RECIPE).glob("videos/*.mp4")
    timeline = scan(video)
    frame_indices = range(PROFILED_FRAME_COUNT)
    images = list(read_frames(video, timeline, 0, PROFILED_FRAME_COUNT))
    # These calls leave a crop of the face in the input array of each mesh.
    crop = Crop.from_landmarks(find_faces(images[0])[0].landmarks)
    fit_plain_mesh(images[0], crop)

    decoding_ms, _ = time_per_frame(
        lambda: sum(1 for _ in islice(read_frames(video, timeline), PROFILED_FRAME_COUNT))
    )
    plain_mesh_ms, _ = time_per_frame(
        lambda: [thread_networks.plain_mesh.run_inference() for _ in images]
    )
    attention_mesh_ms, _ = time_per_frame(
        lambda: [thread_networks.attention_mesh.predict_landmarks() for _ in images]
    )
    lower_bound_ms = decoding_ms + plain_mesh_ms + attention_mesh_ms

    tracking_ms, faces_by_frame = time_per_frame(lambda: list(map(Tracker().push, images)))
    register_frame = partial(FaceBatch.from_frame, registration=Registration())
    registration_ms, faces = time_per_frame(
        lambda: FaceBatch.concatenate(
            map(register_frame, frame_indices, images, faces_by_frame, strict=True)
        )
    )

    model = Model.load(model_directory)
    batch = PaddedFaceBatch.from_frames(faces, frame_indices, 1, ())
    extraction_ms, _ = time_per_frame(
        lambda: [batch.extract_features(feature) for feature in model.metadata.features]
    )
    scorer = model.build_scorer(ScorerOptions(use_tables=True))
    extraction_and_scoring_ms, _ = time_per_frame(partial(scorer, [batch]))

    command = [FERA, "predict", model_directory, video, "--out", "p.csv", "--workers", 1]
    if sys.platform == "linux":
        command = ["taskset", "-c", "0", *command]
    frame_count = LONG_VIDEO_RECIPE.frames
    command_ms = 1000 * time_command(*command) / frame_count
    indexing_seconds, _ = measure_cpu_time(partial(index_packets, video))

    milliseconds_by_step = {
        "Decoding": decoding_ms,
        "The plain mesh": plain_mesh_ms,
        "The attention mesh": attention_mesh_ms,
        "**The lower bound: those three**": lower_bound_ms,
        "Packet indexing": 1000 * indexing_seconds / frame_count,
        "Tracking": tracking_ms,
        "Registration": registration_ms,
        "Feature extraction": extraction_ms,
        "Scoring": extraction_and_scoring_ms - extraction_ms,
        f"**The whole command on {frame_count:,} frames**": command_ms,
    }
    rows = [
        [step, f"{milliseconds:.2f} ms", f"{milliseconds / lower_bound_ms:.2f}"]
        for step, milliseconds in milliseconds_by_step.items()
    ]
    print_table("A 640x480 frame on one core", ["Step", "Per frame", "Ratio to lower bound"], rows)


def main():
    benchmark = ScaleBenchmark(Path(sys.argv[1]), tiny=False)
    model_directory = get_or_train_model(benchmark, benchmark.tenth_recipe, "for-videos")
    print_prediction_times(benchmark, model_directory)
    print_startup_times()
    with threadpool_limits(1):
        print_frame_costs(benchmark, model_directory)


if __name__ == "__main__":
    main()
