import pytest

from fera_dist.features import KINDS, make_feature
from fera_dist.report.methods import describe_methods


@pytest.mark.parametrize(
    ("settings", "expected", "unexpected"),
    [
        ({"C": [3.0]}, "C at 3", "chose C"),
        ({"C": [1.0, 5.0], "inner_folds": "subject"}, "C (1 or 5)", "up to 3 subject folds"),
        ({"balanced": False}, "machine was trained", "weighted equally"),
        ({"smoothing": [0.0]}, "target's threshold", "smooth"),
        ({"rate": None}, "target's threshold", "smooth"),
        ({"baseline": "neutral"}, "frames marked neutral", "unlabelled"),
        ({"skip_speech": ["AU25"]}, "Speech frames were left out for AU25", "apex"),
        ({"features": ["lbp"]}, "LBP histograms", "multiple kernel"),
        ({"features": ["lbp", "aam"], "solver": "simplemkl"}, "SimpleMKL", "level method"),
        ({"features": [{"kind": "lbp", "misalign": {"rotation": 7}}]}, "of 7 degrees", "Gabor"),
        (
            {"features": [{"kind": "lbp", "kernel": "linear", "select": "f-score"}]},
            "F-score",
            "RBF",
        ),
    ],
)
def test_describe_methods_changed_settings_changes_text(
    experiment_record, settings, expected, unexpected
):
    if "features" in settings:
        features = [make_feature(feature).model_dump() for feature in settings["features"]]
        settings = settings | {"features": features}
    experiment_record["settings"] |= settings
    text = describe_methods(experiment_record)
    assert expected in text
    assert unexpected not in text


@pytest.mark.parametrize("kind", KINDS)
def test_describe_methods_any_feature_kind_has_description(experiment_record, kind):
    feature = make_feature({"kind": kind} | ({"name": "net"} if kind == "own" else {}))
    experiment_record["settings"]["features"] = [feature.model_dump()]
    assert f"described by {kind}," not in describe_methods(experiment_record)
