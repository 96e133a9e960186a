"""Wall time of every other command on a small and a large input, and of its Python call.

From the checkout: python -m benchmarks.features DIRECTORY
Each starts from an empty store, unless its row says otherwise. DIRECTORY is as for `commands`.
"""

import sys
import time
from contextlib import chdir
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fera_dist
from benchmarks.commands import SINGLE_CLIP_RECIPE, get_or_train_model, time_command
from benchmarks.scale import ScaleBenchmark
from benchmarks.timing import FERA, print_table
from fera_dist.media import read_frames, scan


def time_python_call(call):
    with TemporaryDirectory() as directory, chdir(directory):
        start = time.perf_counter()
        call()
        return f"{time.perf_counter() - start:.1f} s"


def time_interfaces(name, arguments, call=None):
    command = f"{time_command(FERA, *arguments):.1f} s" if arguments else ""
    return [name, command, time_python_call(call) if call else ""]


def stream_video(model, video):
    live = fera_dist.Stream(model, rate=25)
    for rgb in read_frames(video, scan(video)):
        live.push(rgb)
    live.flush()


def iter_video_rows(model, video, frames):
    predict = partial(fera_dist.predict, model, video, progress=False)
    command = "predict", model, video, "--out"
    yield time_interfaces(
        f"`extract`, {frames:,} frames",
        ("extract", video, "--features", "lgbp-top"),
        partial(fera_dist.extract, video, ["lgbp-top"], progress=False),
    )
    yield time_interfaces(
        f"`predict` in OpenFace's format, {frames:,} frames",
        (*command, "out", "--format", "openface"),
        partial(predict, "out", format="openface"),
    )
    yield time_interfaces(
        f"`predict` with an overlay, {frames:,} frames",
        (*command, "p.csv", "--overlay", "o.mp4"),
        partial(predict, overlay="o.mp4"),
    )
    yield time_interfaces(
        f"`explain` one frame of {frames:,}",
        ("explain", model, video, "--frame", 50, "--out", "e.png"),
        partial(fera_dist.explain, model, video, frame=50, progress=False),
    )
    yield time_interfaces(
        f"`Stream`, {frames:,} frames, with decoding", (), partial(stream_video, model, video)
    )


def iter_rows(benchmark):
    model = get_or_train_model(benchmark, benchmark.tenth_recipe, "for-videos")
    store = benchmark.directory / "store"
    for frames in (100, 2000):
        recipe = replace(SINGLE_CLIP_RECIPE, frames=frames)
        (video,) = benchmark.generate_dataset(recipe).glob("videos/*.mp4")
        yield from iter_video_rows(model, video, frames)
    explain = partial(fera_dist.explain, model, progress=False)
    yield time_interfaces(
        "`explain` the 12 detectors", ("explain", model, "--out", "e.png"), explain
    )
    manifest = benchmark.generate_dataset(benchmark.tenth_recipe) / "manifest.csv"
    yield time_interfaces("`check`, 41 clips", ("check", manifest))
    yield time_interfaces("`init`, 41 clips", ("init", manifest, "--out", "experiment.toml"))
    run_again = partial(fera_dist.run, manifest.with_name("experiment.toml"), "out", store=store)
    time_python_call(run_again)
    yield time_interfaces(
        "`run` again on those, for its results and report",
        ("run", manifest.with_name("experiment.toml"), "--out", "out", "--store", store),
        partial(run_again, progress=False),
    )
    for action in ("info", "verify"):
        yield time_interfaces(f"`store {action}` after that", ("store", action, store))


if __name__ == "__main__":
    directory = Path(sys.argv[1]).absolute()
    print_table(
        "Other commands",
        ["Work", "Command", "Python"],
        iter_rows(ScaleBenchmark(directory, tiny=False)),
    )
