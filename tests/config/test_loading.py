"""Reading experiment files as users write them."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fera_dist.config.experiment import ExperimentConfig, TrainDatasetConfig
from fera_dist.config.loading import StudyConfig, read_experiment
from fera_dist.errors import InputError
from fera_dist.features import KINDS

TRAIN = '[train]\nmine = "data/manifest.csv"\n'
CLEAN = f'task = "au"\ntargets = ["AU01"]\nfeatures = ["lgbp-top"]\nfolds = 3\nC = [1.0]\n{TRAIN}'


@pytest.fixture
def read_config(tmp_path):
    """A function that reads an experiment file with the given text or bytes."""

    def read_config(content):
        path = tmp_path / "experiment.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_experiment(path)

    return read_config


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace('"data/manifest.csv"', r"'data\manifest.csv'"),
        CLEAN.replace('"au"', '" AU "').replace("task", "Task").replace("[train]", "[Train]"),
        CLEAN.replace('["lgbp-top"]', '"LGBP_TOP"').replace("C = [1.0]", "c = 1"),
        CLEAN.replace("folds = 3", 'folds = "3"'),
        CLEAN.replace('"data/manifest.csv"', '{manifest = "data/manifest.csv"}'),
    ],
)
def test_read_experiment_alternative_spelling_gives_same_settings(read_config, text, tmp_path):
    assert read_config(text).to_dict() == read_config(CLEAN).to_dict()
    assert read_config(text).train["mine"].manifest == tmp_path / "data" / "manifest.csv"


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("", "no training set; add"),
        (CLEAN.encode("utf-16"), "save the experiment file as UTF-8"),
        (CLEAN.replace('"au"', "\u201cau\u201d"), "line 1.*straight quotes"),
        (f"rows = {'9' * 5000}\n{TRAIN}", "not valid TOML"),
        (CLEAN.replace("= 3", "=\u00a03"), "line 4.*non-breaking space"),
        (CLEAN.replace("/manifest", "\\train"), "not the path of a manifest; write one with /"),
        (f"rows = 9\nRows = 8\n{TRAIN}", "given twice"),
        (f"grid = 6\n{TRAIN}", "grid is a setting of one feature"),
        (f"{TRAIN}Folds = 3", r"Folds stands below \[train\]; move it"),
        (f'{TRAIN}aam_set = "other.csv"', "aam_set stands below"),
        (f'{TRAIN}test = "other.csv"', "test stands below"),
        (f'{TRAIN}frames = "apex"', "frames is a setting of one dataset"),
        (f'folds = "none"\n{TRAIN}', "nothing to evaluate on"),
        (f'targets = ["smile"]\n{TRAIN}', "smile"),
        (f"{TRAIN}[study]\nrows = 5", "must list the values"),
        (f"{TRAIN}[study]\nrows = [5, 5]", "lists 5 twice"),
        (f"{TRAIN}[study]\ngrid = [2, 3]", "changes nothing; name a feature"),
        (f'{TRAIN}[study]\ntrain = ["mien"]', "did you mean 'mine'"),
        (f"{TRAIN}[study]\nrows = {[*range(2, 102)]}\nC = [1, 2, 3]", "300 variants"),
    ],
)
def test_read_experiment_invalid_file_names_cause(read_config, text, pattern):
    with pytest.raises(InputError, match=pattern):
        read_config(text)


def test_read_experiment_unreadable_file_names_cause(read_config, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read the experiment file.*fera init"):
        read_experiment(tmp_path / "missing.toml")
    with pytest.raises(InputError, match=r"too large.*1,048,576 bytes"):
        read_config(CLEAN + "#" * 2**20)


def test_read_experiment_study_has_every_combination(read_config):
    study = read_config(
        'train = "m.csv"\nfeatures = ["lgbp", "shape"]\n[study]\ngrid = [2, 3]\nC = [1, [2, 3]]'
    )
    experiments = [variant.experiment for variant in study.variants]
    combinations = [(experiment.features[0].grid, experiment.C) for experiment in experiments]
    assert combinations == [(2, (1,)), (2, (2, 3)), (3, (1,)), (3, (2, 3))]


def test_read_experiment_study_feature_name_keeps_base_settings(read_config):
    study = read_config(
        'train = "m.csv"\nfeatures = [{kind = "lbp-top", grid = 7}]\n'
        '[study]\nfeatures = [["LBP_TOP", "shape"], {kind = "lbp-top", grid = 2}]'
    )
    first, second = (variant.experiment.features for variant in study.variants)
    assert (first[0].grid, first[1].kind, second[0].grid) == (7, "shape", 2)


def format_toml(value):
    if isinstance(value, dict):
        entries = [f"{format_toml(key)} = {format_toml(item)}" for key, item in value.items()]
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(format_toml, value))}]"
    return str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


FEATURE_KEYS = sorted({name for kind in KINDS.values() for name in kind.model_fields})
KEYS = [
    *ExperimentConfig.model_fields,
    *TrainDatasetConfig.model_fields,
    *FEATURE_KEYS,
    "matrix",
    "rotation",
]
STRINGS = [*KINDS, "subject", "none", "AU12", "emotion", "f-score", "linear", "mine", "~x/m", "\0"]
VALUES = st.recursive(
    st.one_of(
        st.sampled_from([*STRINGS, 0, 1, 3, -1, 10**400, True]), st.floats(), st.text(max_size=4)
    ),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=2)
    ),
    max_leaves=4,
)
CHANGES = st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=1)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=600,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.sampled_from(["top", "dataset", "feature", "study"]), st.sampled_from([*KINDS]), CHANGES)
def test_read_experiment_any_file_gives_settings_or_input_error(read_config, scope, kind, change):
    feature = {"kind": kind}
    dataset = {"manifest": "m.csv"}
    table = {"features": [feature], "train": {"mine": dataset}}
    if scope == "study":
        table["study"] = {key: [value] for key, value in change.items()}
    else:
        {"top": table, "dataset": dataset, "feature": feature}[scope].update(change)
    with suppress(InputError):
        config = read_config(
            "\n".join(f"{key} = {format_toml(value)}" for key, value in table.items())
        )
        is_study = isinstance(config, StudyConfig)
        experiments = [variant.experiment for variant in config.variants] if is_study else [config]
        for experiment in experiments:
            assert json.loads(json.dumps(experiment.to_dict(), allow_nan=False))["train"]
