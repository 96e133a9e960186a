"""Nothing that is fitted or tuned may see a test subject."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fera_dist.datasets.synthetic import Recipe, generate
from fera_dist.stages.fitting import read_fit
from fera_dist.store import Store
from fera_dist.workflows import cross_validation
from tests.support import array_datasets

CHANGED = "synthetic-001"
FOLD_MATE = "synthetic-002"
SELECTED = {"kind": "lbp", "kernel": "linear", "select": "f-score"}


@pytest.fixture(scope="module")
def manifests(generated_manifest, tmp_path_factory):
    """The generated subjects, then the same with another's video and labels under one name."""
    directory = tmp_path_factory.mktemp("leaks")
    other = generate(directory, Recipe(subjects=1, clips=1, frames=34, prefix="other"))
    tables = [pd.read_csv(manifest) for manifest in (generated_manifest, other)]
    for table, manifest in zip(tables, (generated_manifest, other), strict=True):
        table[["path", "labels"]] = table[["path", "labels"]].map(manifest.parent.joinpath).map(str)
    before = tables[0].drop_duplicates("subject")
    after = pd.concat([tables[1].assign(subject=CHANGED), before[before.subject != CHANGED]])
    fold_by_subject = {CHANGED: "held", FOLD_MATE: "held"}
    return [t.assign(fold=t.subject.map(fold_by_subject).fillna("rest")) for t in (before, after)]


@pytest.fixture
def fitted_models(monkeypatch):
    """A list that receives the fold models of each run."""
    models = []
    fit_fold_models = cross_validation.fit_fold_models

    def record_models(*arguments):
        models.append(fit_fold_models(*arguments))
        return models[-1]

    monkeypatch.setattr(cross_validation, "fit_fold_models", record_models)
    return models


@pytest.mark.parametrize(
    "settings",
    [
        {"features": ["lbp-top", "shape", "aam-mouth", SELECTED], "baseline": "subject"},
        {"features": [{"kind": "lbp", "kernel": "rbf"}, SELECTED], "baseline": "neutral"},
        {
            "features": ["lgbp", "shape", "expression", {"kind": "motion", "optional": True}],
            "task": "intensity",
        },
    ],
    ids=["subject", "neutral", "intensity"],
)
def test_run_with_changed_test_subject_leaves_its_fold_unchanged(
    manifests, shared_store, tmp_path, fitted_models, settings
):
    tuned = {"C": [0.1, 1], "widths": [0.5, 2], "smoothing": [0, 0.2], "rows": 120, "size": 128}
    common = (
        array_datasets.PINNED_SETTINGS
        | tuned
        | {"targets": ["AU12"], "folds": "manifest"}
        | settings
    )
    before, after = (
        array_datasets.run_experiment(
            tmp_path / str(i), common | {"train": {"faces": manifest}}, shared_store
        )
        for i, manifest in enumerate(manifests)
    )
    assert before.get_fits("held") == after.get_fits("held")
    assert before.get_fits("rest") != after.get_fits("rest")
    mates = [
        output.predictions.query(f"subject == '{FOLD_MATE}'").reset_index(drop=True)
        for output in (before, after)
    ]
    assert mates[0].AU12_score.count() == 40
    pd.testing.assert_frame_equal(*mates, check_exact=True)

    store = Store(shared_store)
    folds = [models[0] for models in fitted_models]
    svms = [read_fit(store, fold.fit_keys[0])[0] for fold in folds]
    for one, other in zip(*(by_split.values() for by_split in svms), strict=True):
        assert one.intercept == other.intercept
        assert_array_equal(one.coef[one.coef != 0], other.coef[other.coef != 0])
        np.testing.assert_equal([*map(vars, one.terms)], [*map(vars, other.terms)])
    for one, other in zip(*(fold.features for fold in folds), strict=True):
        np.testing.assert_equal(
            dict(one.load_samples(store).transform), dict(other.load_samples(store).transform)
        )


@pytest.mark.parametrize("select", [{}, {"select": "f-score"}], ids=["plain", "selected"])
def test_run_with_random_subject_labels_scores_at_chance(run_experiment, write_dataset, select):
    """Any leak of a subject, also into the selection, would lift this close to 1."""
    generator = np.random.default_rng(0)
    clips = []
    for s in range(60):
        identity = generator.normal(size=1000)
        present = generator.integers(2, size=12)
        labels = pd.DataFrame([present] * 3, columns=[f"AU{n}" for n in range(10, 22)])
        x = (identity + generator.normal(size=(3, 1000)) / 10).astype(np.float32)
        clips.append(array_datasets.ArrayClip(f"{s}.mp4", f"s{s}", labels, x))
    output = run_experiment(
        features=[array_datasets.LINEAR | select],
        C=[1, 100],
        folds=5,
        train={"own": write_dataset(clips)},
    )
    metrics = output.results["datasets"]["own"]
    by_fold = [fold["summary"]["2afc"] for fold in metrics["folds"].values()]
    inner = [fit["inner_merit"] for fit in output.results["fits"]]
    chance = pytest.approx(0.5, abs=0.07)  # three deviations, for 60 folds of 12 people
    assert np.mean(by_fold) == chance
    assert np.mean(inner) == chance
    # Pooling folds pulls chance down: the more positives a fold holds, the fewer it trained on.
    assert metrics["overall"]["summary"]["2afc_pooled"] < 0.57


def test_run_with_aam_set_fits_on_no_other_subject(
    manifests, shared_store, tmp_path, fitted_models
):
    for i, manifest in enumerate(manifests):
        subject_table = manifest.drop(columns="fold")
        datasets = {"train": {"faces": subject_table[:4]}, "aam_set": subject_table[4:], "folds": 2}
        settings = array_datasets.PINNED_SETTINGS | {
            "features": ["aam-mouth"],
            "targets": ["AU12"],
            "size": 128,
        }
        output = array_datasets.run_experiment(tmp_path / str(i), settings | datasets, shared_store)
        assert set(output.predictions.subject) == set(subject_table.subject[:4])
    store = Store(shared_store)
    first, *others = [
        dict(f.features[0].load_samples(store).transform)
        for models in fitted_models
        for f in models
    ]
    assert first
    assert len(others) == 5
    for other in others:
        np.testing.assert_equal(other, first)


def test_run_intensity_on_generated_faces_is_accurate(generated_manifest, shared_store, tmp_path):
    features = {"features": ["lgbp-top"], "size": 128, "epsilon": 0.1}
    task = {
        "task": "intensity",
        "targets": ["AU12", "AU25"],
        "train": {"faces": generated_manifest},
    }
    tuned = {"folds": 3, "inner_folds": 3, "C": [1, 10]}
    output = array_datasets.run_experiment(
        tmp_path, array_datasets.PINNED_SETTINGS | features | task | tuned, shared_store
    )
    for metrics in output.results["datasets"]["faces"]["overall"]["targets"].values():
        assert metrics["icc"] > 0.8
        assert metrics["mae"] < 0.6 * metrics["always_zero_mae"]
