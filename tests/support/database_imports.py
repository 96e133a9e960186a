"""Import a database tree, and compare its labels with its frames."""

import itertools

import numpy as np
from numpy.testing import assert_array_equal

from fera_dist.datasets import import_database, load_frame_labels, read_manifest
from fera_dist.media import read_frames, scan
from tests.support.database_trees import get_smile_mask

_clip_seeds = itertools.count()


def render_marker_frames(subject_index, frame_count):
    """Yield frames whose left half is bright during AU12. Noise on the right makes each unique."""
    rng = np.random.default_rng(next(_clip_seeds))
    for is_smiling in get_smile_mask(frame_count):
        frame = rng.integers(0, 256, (32, 64, 3), np.uint8)
        frame[:, :32] = 200 if is_smiling else 50
        yield frame


def import_tree(root):
    """Import `root`, whose name is its format, and return the report and the manifest's items."""
    report = import_database(root.name, root, root.parent / "out")
    return report, read_manifest(report.manifest).items


def load_labels(item):
    """Return the labels of `item`, with one value per frame."""
    return load_frame_labels(item, scan(item.path, item.fps).timestamps)


def assert_au12_matches_pixels(items):
    """Assert that AU12 is coded in some frames of `items`, and present only in the bright ones."""
    coded_frame_count = 0
    for item in items:
        labels = load_labels(item)["AU12"]
        frames = read_frames(item.path, scan(item.path, item.fps))
        is_bright = np.array([frame[:, :16].mean() > 125 for frame in frames])
        is_coded = ~np.isnan(labels)
        assert_array_equal(labels[is_coded], is_bright[is_coded])
        coded_frame_count += is_coded.sum()
    assert coded_frame_count
