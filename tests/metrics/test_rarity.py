import numpy as np
import pytest

from fera_dist.metrics.rarity import ClassCounts


@pytest.mark.parametrize(
    ("positives_by_subject", "expected"),
    [
        ([2] * 9 + [1], "19 positive frames in 10 of 10 subjects"),
        ([2] * 10, None),
        ([50] * 5 + [0] * 5, "250 positive frames in 5 of 10 subjects"),
        ([50] * 6 + [0] * 4, None),
        ([50, 50, 50, 0], None),
        ([100] * 9 + [99], "1 negative frame in 1 of 10 subjects"),
    ],
)
def test_describe_rarity_at_thresholds_names_rare_class(positives_by_subject, expected):
    counts = ClassCounts()
    for subject, positive_count in enumerate(positives_by_subject):
        counts.add_labels(subject, np.r_[np.arange(100) < positive_count, np.nan])
    counts.add_labels("not coded", np.full(5, np.nan))
    assert counts.describe_rarity("frame") == expected
