"""Run each file in examples/, unchanged, on generated substitutes for the licensed databases."""

import shutil
from zlib import crc32

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fera_dist.datasets.synthetic import AUS, EMOTIONS, SyntheticSubject, render_frames
from fera_dist.media import write_video
from tests.support import array_datasets
from tests.support.examples import EXAMPLE_NAMES, EXAMPLES_DIRECTORY, read_example_experiments

CODED_AUS = sorted({*AUS, "AU05", "AU09", "AU11", "AU27"})  # these four are coded but not drawn


def write_database(directory, subject_count, frame_count=5, aus_by_emotion=None):
    """Write clips of `frame_count` frames, their labels and a manifest to `directory`.

    Each subject has one clip for each emotion of `aus_by_emotion`. Without that, each has two
    clips, whose last three frames show complementary random halves of `CODED_AUS`.
    """
    directory.mkdir(parents=True)
    frames = np.arange(frame_count)
    is_active = (frames >= frame_count - 3) | bool(aus_by_emotion)
    marks = {"apex": 1 * (frames == frame_count - 1), "speech": 1 * (frames == 1)}
    rows = []
    for subject_index in range(subject_count):
        subject = f"{directory.name}-{subject_index}"
        seed = crc32(subject.encode())
        au_halves = np.array_split(np.random.default_rng(seed).permutation(CODED_AUS), 2)
        aus_by_clip = aus_by_emotion or dict(enumerate(au_halves))
        for clip_index, (clip_name, clip_aus) in enumerate(aus_by_clip.items()):
            labels = {au: 1 * (is_active & (au in clip_aus)) for au in CODED_AUS}
            intensities = {au: 4 * labels[au] for au in AUS}
            images = render_frames(SyntheticSubject(seed), intensities, (192, 144), clip_index)
            if frame_count > 1:
                path = directory / f"{subject}_{clip_name}.mp4"
                write_video(path, images, 25)
            else:
                path = directory / f"{subject}_{clip_name}.png"
                Image.fromarray(next(images)).save(path)
            labels_path = path.with_suffix(".csv")
            pd.DataFrame(labels | marks).to_csv(labels_path, index_label="frame")
            rows.append(
                {
                    "path": path.name,
                    "subject": subject,
                    "labels": labels_path.name,
                    "emotion": clip_name if aus_by_emotion else "",
                }
            )
    pd.DataFrame(rows).to_csv(directory / "manifest.csv", index=False)


@pytest.fixture(scope="module")
def papers_directory(tmp_path_factory):
    """A directory with data for each paper. Ten folds need more subjects than leave-one-out."""
    directory = tmp_path_factory.mktemp("papers")
    senechal_directory = directory / "senechal" / "data"
    write_database(senechal_directory / "ck+", 3)
    write_database(senechal_directory / "gemep-fera", 3)
    write_database(senechal_directory / "gemep-fera-emotion", 3, aus_by_emotion=EMOTIONS)
    write_database(senechal_directory / "bosphorus", 6, frame_count=1)
    almaev_directory = directory / "almaev" / "data"
    write_database(almaev_directory / "ck+", 10)
    write_database(almaev_directory / "mmi", 10, frame_count=2)
    return directory


@pytest.mark.parametrize("name", EXAMPLE_NAMES)
def test_run_with_example_evaluates_every_target_and_variant(papers_directory, name):
    path = shutil.copy(EXAMPLES_DIRECTORY / name, papers_directory / name.partition("-")[0])
    output = array_datasets.run_experiment(
        papers_directory / f"{name}.out", path, papers_directory / "store"
    )
    experiments = read_example_experiments(name)
    variant_count = len(experiments)
    variants = [*map(output.get_variant, range(variant_count))] if variant_count > 1 else [output]
    for variant in variants:
        record = variant.results
        ((dataset_name, dataset),) = record["datasets"].items()
        assert dataset_name == next(iter(experiments[0].train))
        assert dataset["frames_lost"] == 0
        for target_metrics in dataset["person_independent"]["targets"].values():
            assert target_metrics["2afc"] is not None
        temporal_features = [feature for feature in record["features"] if feature.endswith("-top")]
        for fit in record["fits"]:
            for feature in temporal_features:
                plane_fractions = fit["settings"][feature]["planes"]
                assert sum(plane_fractions.values()) == pytest.approx(1, abs=1e-5)
    # Each variant's setting took effect if no two give the same scores.
    predictions = {(variant.out / "predictions.csv").read_bytes() for variant in variants}
    assert len(predictions) == variant_count
