"""Results of 0.2.0 are described by the methods that produced them."""

import tarfile
from pathlib import Path

import pytest

from fera_dist.workflows.results import Results

ARCHIVE = Path(__file__).parents[1] / "compatibility" / "0.2.0.tar.xz"


@pytest.mark.parametrize("name", ["au", "emotion", "study"])
def test_results_repr_of_released_results_names_bootstrap_and_pooling(tmp_path, name):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    results = Results.load(tmp_path / "results" / name)
    assert results.figures["no_interval_reason"].isna().all()
    for text in (repr(results), results._repr_html_()):
        assert "percentile bootstrap" in text
        assert "jackknife" not in text
        assert "within-" not in text.lower()
