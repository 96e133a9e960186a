"""Write a synthetic dataset: videos or photos, their labels, and a manifest."""

import shutil
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fera_dist.datasets.staging import MANIFEST_NAME, create_staging_directory
from fera_dist.datasets.synthetic.recipe import ClipSpec, Recipe
from fera_dist.datasets.synthetic.rendering import render_frames
from fera_dist.datasets.synthetic.subjects import SyntheticSubject
from fera_dist.datasets.synthetic.timelines import sample_timeline
from fera_dist.errors import InputError
from fera_dist.media import hash_content, write_video
from fera_dist.paths import expand_home

_CHECKSUM_FILE_NAME = ".fera-synthetic.sha256"
_RENDERING_STREAM = 2
_JPEG_QUALITY = 92


def generate(folder: str | Path, recipe: Recipe, map: Callable[..., Iterable[Any]] = map) -> Path:
    """Write the dataset `recipe` into the directory `folder`, and return its manifest's path.

    `map(function, items)` must return the results in order; pass a pool's `map` to render the clips
    in parallel. Each clip has a label table of `frame`, presence (`AU12`), intensity (`AU12_r`),
    `speech`, `apex` (the clip's most intense frame) and `neutral`. The manifest is written last.

    An existing file is replaced only if `generate` wrote it and it is unchanged. Otherwise
    InputError is raised, and no file is written.

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     manifest = generate(directory, Recipe(subjects=1, clips=1, frames=5))
    ...     print(manifest.read_text(), end="")
    path,subject,labels
    videos/synthetic-001_01.mp4,synthetic-001,labels/synthetic-001_01.csv
    """
    output_directory = expand_home(folder)
    clips = [
        ClipSpec(recipe, subject_index, clip_index)
        for subject_index in range(recipe.subjects)
        for clip_index in range(recipe.clips)
    ]
    with create_staging_directory(output_directory) as staging_directory:
        rows = list(map(partial(_write_clip, staging_directory), clips))
        pd.DataFrame(rows).to_csv(staging_directory / MANIFEST_NAME, index=False)
        names = [str(row[column]) for row in rows for column in ("path", "labels")]
        _move_files([*names, MANIFEST_NAME], staging_directory, output_directory)
    return output_directory / MANIFEST_NAME


def _move_files(names: list[str], staging_directory: Path, output_directory: Path) -> None:
    """Move the files `names`, in order, from `staging_directory` to `output_directory`.

    No file is moved if one would replace a file whose checksum `generate` has not recorded.
    """
    checksum_path = output_directory / _CHECKSUM_FILE_NAME
    recorded_lines = set()
    if checksum_path.exists():
        recorded_lines = set(checksum_path.read_text("utf-8", "replace").splitlines())
    new_lines = {_get_checksum_line(staging_directory, name) for name in names}
    generated_lines = recorded_lines | new_lines
    for name in names:
        path = output_directory / name
        if path.exists(follow_symlinks=False) and not (
            path.is_file() and _get_checksum_line(output_directory, name) in generated_lines
        ):
            raise InputError(
                f"{path} exists, and was edited or not generated; move it, or choose another "
                "output directory."
            )
    with checksum_path.open("a", encoding="utf-8") as checksum_file:
        checksum_file.writelines(f"{line}\n" for line in sorted(new_lines - recorded_lines))
    for name in names:
        (output_directory / name).parent.mkdir(exist_ok=True)
        shutil.move(staging_directory / name, output_directory / name)


def _get_checksum_line(directory: Path, name: str) -> str:
    return f"{hash_content(directory / name)}  {name}"


def _write_clip(directory: Path, clip: ClipSpec) -> dict[str, str | int]:
    """Write the media and label files of `clip` below `directory`; return its manifest row."""
    recipe = clip.recipe
    is_video = recipe.frames > 1
    stem = f"{clip.subject_id}_{clip.clip_index + 1:02d}"
    media_name = f"videos/{stem}.mp4" if is_video else f"photos/{stem}.jpg"
    labels_name = f"labels/{stem}.csv"
    for name in (media_name, labels_name):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)

    intensities, is_speech = sample_timeline(clip)
    seed = int(clip.create_rng(_RENDERING_STREAM, clip.clip_index).integers(2**32))
    frames = render_frames(
        SyntheticSubject(clip.subject_seed), intensities, recipe.size, seed, recipe.rate
    )
    if is_video:
        write_video(directory / media_name, frames, recipe.rate, bit_rate=recipe.bit_rate)
    else:
        Image.fromarray(next(frames)).save(directory / media_name, quality=_JPEG_QUALITY)
    _build_label_table(recipe, intensities, is_speech).to_csv(directory / labels_name, index=False)

    row: dict[str, str | int] = {
        "path": media_name,
        "subject": clip.subject_id,
        "labels": labels_name,
    }
    if clip.emotion:
        row["emotion"] = clip.emotion
    if recipe.folds:
        row["fold"] = clip.subject_index % recipe.folds + 1
    return row


def _build_label_table(
    recipe: Recipe, intensities: dict[str, np.ndarray], is_speech: np.ndarray
) -> pd.DataFrame:
    """Return one row of integer labels per frame, for the AUs of `recipe`."""
    frames = np.arange(recipe.frames)
    total_intensity = np.sum(list(intensities.values()), axis=0)
    columns: dict[str, np.ndarray] = {"frame": frames}
    columns |= {au: intensities[au] > 0 for au in recipe.aus}
    columns |= {f"{au}_r": intensities[au] for au in recipe.aus}
    columns["speech"] = is_speech
    columns["apex"] = frames == np.argmax(total_intensity * ~is_speech)
    columns["neutral"] = (total_intensity == 0) & ~is_speech
    return pd.DataFrame(columns).astype(int)
