"""Each standard database's layout, from its importer through to results."""

import itertools

import pandas as pd
import pytest

from fera_dist.datasets import import_database
from fera_dist.datasets.synthetic import SyntheticSubject, render_frames
from fera_dist.errors import InputError
from tests.support import array_datasets, database_trees

# Which of a subject's takes smile, in the order in which the tree draws them.
SMILING_TAKES = {"ck+": [1, 0, 1], "mmi": [1, 0], "ravdess": [1, 1, 0, 0], "crema-d": [1, 0, 0]}


@pytest.mark.parametrize("name", database_trees.TREES)
def test_run_on_imported_database_ranks_smiles(name, tmp_path):
    smiles = itertools.cycle(SMILING_TAKES.get(name, [1]))
    seeds = itertools.count()

    def render_take(subject, count):
        levels = {
            "AU12": 5
            * next(smiles)
            * (database_trees.get_smile_mask(count) | (name in database_trees.EMOTION_ONLY))
        }
        return render_frames(SyntheticSubject(subject), levels, (192, 144), next(seeds))

    database_trees.TREES[name](tmp_path / "source", render_take)
    manifest = import_database(name, tmp_path / "source", tmp_path / "imported").manifest
    settings = {"features": ["lgbp"], "size": 128, "targets": ["AU12"], "train": {name: manifest}}
    if name in database_trees.EMOTION_ONLY:
        settings |= {"task": "emotion", "targets": ["happiness", "sadness"]}
    arguments = tmp_path / "out", array_datasets.PINNED_SETTINGS | settings, tmp_path / "store"
    if name in database_trees.ANONYMOUS:
        with pytest.raises(InputError, match="fill in the column subject"):
            array_datasets.run_experiment(*arguments)
        table = pd.read_csv(manifest)
        table.assign(subject=table.index).to_csv(manifest, index=False)
    reported = array_datasets.run_experiment(*arguments).results["datasets"][name]
    assert len(reported["subjects"]) == database_trees.SUBJECT_COUNT
    assert reported["frames_lost"] == 0
    assert min(subject["summary"]["2afc"] for subject in reported["subjects"].values()) > 0.95
