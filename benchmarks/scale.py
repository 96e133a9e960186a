"""Time and memory of the installed `fera` command at the size of BP4D, and how it scales.

From the checkout, on an idle host: python -m benchmarks.scale DIRECTORY [SECTION...] [--tiny]
Generated videos are cached in DIRECTORY. Every run starts from an empty store.
"""

import argparse
import json
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from math import ceil
from multiprocessing import get_context
from pathlib import Path

import psutil

from benchmarks.timing import FERA, print_table
from fera_dist.datasets.synthetic import Recipe, generate
from fera_dist.execution.options import ExecutionOptions
from fera_dist.execution.tasks import Task
from fera_dist.media import read_frames, scan, write_video
from fera_dist.store import compute_digest

AUS = tuple(f"AU{number:02}" for number in (1, 2, 4, 6, 7, 10, 12, 14, 15, 17, 23, 24))
BP4D = Recipe(41, 8, 446, AUS, size=(640, 480), bit_rate=1_000_000, folds=3)
SMALLEST_RECIPE = Recipe(6, 1, 40, ("AU12", "AU25"), folds=3)
PER_FRAME_STAGES = ("Reading files", "Tracking faces", "Scoring frames")
MEMORY_SAMPLING_INTERVAL_SECONDS = 0.1


@dataclass(frozen=True)
class Measurement:
    """The resources that one command used."""

    seconds: float
    peak_total_bytes: int  # resident in all of the command's processes at once
    peak_process_bytes: int  # resident in any one of them
    store_bytes: int
    stages: dict  # from results.json, if the command wrote one


def measure_command(arguments, directory):
    """Run `fera` with `arguments` in `directory`, which is emptied first, and sample its memory."""
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    print("fera", *arguments, file=sys.stderr)
    peak_total_bytes = 0
    peak_process_bytes = 0
    start_time = time.perf_counter()
    with psutil.Popen([FERA, *map(str, arguments)], cwd=directory, stdout=sys.stderr) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                processes = [driver, *driver.children(recursive=True)]
                resident_sizes = [process.memory_info().rss for process in processes]
                peak_total_bytes = max(peak_total_bytes, sum(resident_sizes))
                peak_process_bytes = max(peak_process_bytes, *resident_sizes)
            time.sleep(MEMORY_SAMPLING_INTERVAL_SECONDS)
    seconds = time.perf_counter() - start_time
    if driver.returncode:
        sys.exit(f"The command exited with code {driver.returncode}.")
    store_directory = directory / "fera-store"
    store_bytes = sum(path.stat().st_size for path in store_directory.rglob("*") if path.is_file())
    shutil.rmtree(store_directory)
    results_path = directory / "out" / "results.json"
    stages = json.loads(results_path.read_text())["stages"] if results_path.exists() else {}
    return Measurement(seconds, peak_total_bytes, peak_process_bytes, store_bytes, stages)


def format_gigabytes(byte_count):
    return f"{byte_count / 1e9:.2f} GB"


def format_seconds(seconds):
    return f"{seconds:.1f} s"


def format_ratio(numerator, denominator):
    return f"{numerator / denominator:.2f}" if denominator > 0 else ""


def count_frames(recipe):
    """Return the total number of frames of `recipe`."""
    return recipe.subjects * recipe.clips * recipe.frames


class ScaleBenchmark:
    """Generates datasets in `directory` and measures runs on them, each only once.

    Attributes:
        full_recipe: The recipe of the full-size dataset, which is small if `tiny` is set.
        tenth_recipe: The recipe of a dataset with a tenth of its frames.
    """

    def __init__(self, directory, tiny):
        self.directory = directory.absolute()
        self.is_tiny = tiny
        self.sample_count = 120 if tiny else 6000
        self.full_recipe = replace(SMALLEST_RECIPE, clips=4, frames=100) if tiny else BP4D
        # Fewer clips, not shorter ones, so that opening a clip is the same fraction of the time.
        frames_per_subject = self.full_recipe.clips * self.full_recipe.frames
        self.tenth_recipe = replace(
            self.full_recipe, clips=1, frames=round(frames_per_subject / 10)
        )
        self._measurements = {}

    def generate_dataset(self, recipe):
        """Return the directory of the dataset of `recipe`, generating it if necessary."""
        directory = (
            self.directory / f"data-{count_frames(recipe)}-{compute_digest(vars(recipe))[:8]}"
        )
        if not (directory / "manifest.csv").exists():
            with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
                generate(directory, recipe, pool.map)
        return directory

    def generate_long_video(self, minutes):
        """Return the path of a video of `minutes`: a short clip, played forwards and backwards."""
        path = self.directory / f"{minutes}-minutes.mp4"
        if not path.exists():
            clip_path = min(self.generate_dataset(SMALLEST_RECIPE).glob("videos/*.mp4"))
            images = list(read_frames(clip_path, scan(clip_path), 0, SMALLEST_RECIPE.frames))
            frame_count = round(minutes * 60 * SMALLEST_RECIPE.rate)
            looped_images = islice(cycle(images + images[::-1]), frame_count)
            write_video(path, looped_images, SMALLEST_RECIPE.rate)
        return path

    def measure_run(self, recipe, workers, name):
        """Return the measurement of `fera run` on `recipe`, cached by `name` and `workers`."""
        if (name, workers) not in self._measurements:
            if name != "warm-up":
                self.train_warm_up_model()
            experiment_path = self.generate_dataset(recipe) / "experiment.toml"
            experiment_path.write_text(
                f'rows = {self.sample_count}\n[train]\ngenerated = "manifest.csv"\n'
            )
            arguments = ["run", experiment_path, "--out", "out", "--workers", workers]
            run_directory = self.directory / f"{name}-{workers}"
            self._measurements[name, workers] = measure_command(arguments, run_directory)
        return self._measurements[name, workers]

    def train_warm_up_model(self):
        """Run the smallest experiment, which fills numba's cache. Return its model's directory."""
        self.measure_run(SMALLEST_RECIPE, 1, "warm-up")
        return self.directory / "warm-up-1" / "out" / "model"

    @cached_property
    def empty_task_seconds(self):
        """The wall time per task that does nothing, including driver, scheduler and workers."""
        task_count = 300 if self.is_tiny else 20_000
        store_directory = self.directory / "idle"
        options = ExecutionOptions(store_directory, 2, processes=True, progress=False)
        with options.open_executor() as executor:
            executor.run_stage("Warming", [Task(int) for _ in range(100)])
            executor.run_stage("Idling", [Task(int) for _ in range(task_count)])
        shutil.rmtree(store_directory)
        return executor.statistics["Idling"].seconds / task_count


def report_dataset_scaling(benchmark):
    """Print time, memory and disk use on a tenth of the dataset and on all of it."""
    runs = [
        benchmark.measure_run(benchmark.tenth_recipe, 2, "tenth"),
        benchmark.measure_run(benchmark.full_recipe, 2, "full"),
    ]
    frame_counts = [count_frames(benchmark.tenth_recipe), count_frames(benchmark.full_recipe)]
    rows = []

    def add_row(label, values, format_value):
        rows.append([label, *map(format_value, values), format_ratio(values[1], values[0])])

    add_row("Frames", frame_counts, "{:,}".format)
    add_row("Wall time", [run.seconds for run in runs], format_seconds)
    add_row("Peak memory, all processes", [run.peak_total_bytes for run in runs], format_gigabytes)
    process_peaks = [run.peak_process_bytes for run in runs]
    add_row("Peak memory, largest process", process_peaks, format_gigabytes)
    add_row("Store", [run.store_bytes for run in runs], format_gigabytes)
    for stage in runs[1].stages:
        durations = [run.stages[stage]["seconds"] for run in runs]
        add_row(stage, durations, format_seconds)
        if stage in PER_FRAME_STAGES:
            milliseconds_per_frame = [
                1000 * seconds / frame_count
                for seconds, frame_count in zip(durations, frame_counts, strict=True)
            ]
            add_row(f"{stage}, per frame", milliseconds_per_frame, "{:.3f} ms".format)
    title = f"Two workers, {benchmark.sample_count:,} training samples"
    print_table(title, ["", "A tenth", "Full size", "Ratio"], rows)


def report_worker_scaling(benchmark):
    """Print the speed-up of two workers over one, on a tenth of the dataset."""
    runs = [benchmark.measure_run(benchmark.tenth_recipe, workers, "tenth") for workers in (1, 2)]
    startup_runs = [
        benchmark.measure_run(SMALLEST_RECIPE, workers, "start-up") for workers in (1, 2)
    ]
    startup_label = f"Start-up (a whole run of {count_frames(SMALLEST_RECIPE)} frames)"
    durations_by_label = {
        "Wall time": [run.seconds for run in runs],
        startup_label: [run.seconds for run in startup_runs],
        "Excluding start-up": [
            run.seconds - startup_run.seconds
            for run, startup_run in zip(runs, startup_runs, strict=True)
        ],
    }
    for stage in runs[0].stages:
        durations_by_label[stage] = [run.stages[stage]["seconds"] for run in runs]
    rows = [
        [label, *map(format_seconds, durations), format_ratio(*durations)]
        for label, durations in durations_by_label.items()
    ]
    print_table("A tenth, by workers", ["", "One", "Two", "Speed-up"], rows)


def report_scheduler_overhead(benchmark):
    milliseconds = 1000 * benchmark.empty_task_seconds
    print_table("The scheduler", ["Cost of an empty task"], [[f"{milliseconds:.2f} ms"]])


def project_stage_seconds(stage, workers, empty_task_seconds):
    """Return the expected wall time on `workers` of `stage`, an entry of results.json."""
    wave_count = ceil(stage["tasks"] / workers)
    compute_seconds = wave_count * stage["worker_seconds"] / stage["tasks"]
    scheduler_seconds = stage["tasks"] * empty_task_seconds
    return max(compute_seconds, stage["longest_task_seconds"], scheduler_seconds)


def report_projection(benchmark):
    """Print the serial parts of the full-size run, and its projected time on more workers."""
    run = benchmark.measure_run(benchmark.full_recipe, 2, "full")
    stages = {name: stage for name, stage in run.stages.items() if stage["tasks"]}
    driver_seconds = run.seconds - sum(stage["seconds"] for stage in stages.values())
    rows = []
    for name, stage in stages.items():
        durations = [stage["worker_seconds"], stage["longest_task_seconds"]]
        rows.append([name, stage["tasks"], *map(format_seconds, durations)])
    rows.append(["Driver, outside the stages", "", "", format_seconds(driver_seconds)])
    print_table("Serial parts, full size", ["Stage", "Tasks", "On workers", "Longest task"], rows)

    seconds_by_workers = {}
    for workers in (2**exponent for exponent in range(9)):
        seconds_by_workers[workers] = driver_seconds + sum(
            project_stage_seconds(stage, workers, benchmark.empty_task_seconds)
            for stage in stages.values()
        )
    rows = [
        [workers, f"{seconds:.0f} s", f"{seconds_by_workers[1] / seconds:.1f}"]
        for workers, seconds in seconds_by_workers.items()
    ]
    print_table("A projection, not a measurement", ["Workers", "Time", "Speed-up"], rows)
    print(
        f"\nTwo workers were measured, at {run.seconds:.0f} s. Each stage is projected as the "
        "longest of its tasks in equal waves, its longest task, and the scheduler's cost for "
        "all of them. The store and the network are assumed to keep up."
    )


def report_prediction_memory(benchmark):
    """Print the peak memory of `fera predict` by video length.

    The smallest model is used, because a large one would hide any growth.
    """
    model_directory = benchmark.train_warm_up_model()
    run_by_minutes = {}
    for minutes in (0.05, 0.5) if benchmark.is_tiny else (6, 60):
        video_path = benchmark.generate_long_video(minutes)
        arguments = ["predict", model_directory, video_path, "--out", "predictions.csv"]
        arguments += ["--workers", 2]
        run_by_minutes[minutes] = measure_command(arguments, benchmark.directory / "predict")
    shortest_run = run_by_minutes[min(run_by_minutes)]
    rows = [
        [
            minutes,
            f"{run.seconds:.0f} s",
            format_gigabytes(run.peak_process_bytes),
            format_gigabytes(run.peak_total_bytes),
            format_ratio(run.peak_total_bytes, shortest_run.peak_total_bytes),
        ]
        for minutes, run in run_by_minutes.items()
    ]
    header = ["Minutes", "Wall time", "Largest process", "All processes", "Ratio"]
    print_table("Peak memory of fera predict, two workers", header, rows)


REPORT_BY_SECTION = {
    "database": report_dataset_scaling,
    "workers": report_worker_scaling,
    "scheduler": report_scheduler_overhead,
    "projection": report_projection,
    "predict": report_prediction_memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("sections", nargs="*", choices=REPORT_BY_SECTION, help="by default all")
    parser.add_argument("--tiny", action="store_true", help="only to check this script")
    options = parser.parse_args()
    benchmark = ScaleBenchmark(options.directory, options.tiny)
    for section in options.sections or REPORT_BY_SECTION:
        REPORT_BY_SECTION[section](benchmark)


if __name__ == "__main__":
    main()
