"""The defaults in which emotion differs from the other tasks."""

import pytest

from fera_dist.config.loading import read_experiment
from fera_dist.features import get_default_features


@pytest.mark.parametrize(
    ("settings", "widths"),
    [
        ({}, (0.25, 1, 4)),
        ({"task": " Emotion"}, (1,)),
        ({"task": "emotion", "widths": [0.25, 1, 4]}, (0.25, 1, 4)),
    ],
)
def test_read_experiment_emotion_defaults_to_one_width(settings, widths):
    experiment = read_experiment({"train": {"mine": "m.csv"}} | settings)
    assert experiment.search_config.widths == widths


@pytest.mark.parametrize(
    ("task", "photos", "kinds"),
    [
        ("au", False, ["lgbp-top", "shape"]),
        ("emotion", False, ["lgbp-top", "expression", "motion"]),
        ("emotion", True, ["lgbp", "expression"]),
    ],
)
def test_get_default_features_emotion_replaces_shape_with_expression(task, photos, kinds):
    features = get_default_features(task, photos=photos, landmarks=True)
    assert [feature.kind for feature in features] == kinds
