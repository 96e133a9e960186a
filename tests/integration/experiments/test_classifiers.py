"""A fold's scores against plain scikit-learn on the same rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.svm import SVC, SVR

from tests.support import array_datasets

EXACT_SETTINGS = {"tol": 1e-8, "folds": "subject"}


def stack_features(rows):
    return np.stack(rows.x)


def fit_linear_svm(train, y, C=1.0, variance=None):
    """Returns a function of rows. Dividing a linear kernel by the total variance scales x."""
    scale = np.sqrt(variance or train.var(0).sum())
    svm = SVC(C=C, kernel="linear", class_weight="balanced", tol=1e-6).fit(train / scale, y)
    return lambda rows: svm.decision_function(rows / scale)


def split_subject(table, subject="a"):
    return table[table.subject != subject], table[table.subject == subject]


@pytest.mark.parametrize("balanced", [True, False])
@pytest.mark.parametrize("task", ["au", "intensity"])
def test_run_with_rbf_kernel_matches_libsvm(run_experiment, write_dataset, task, balanced):
    clips = array_datasets.make_clips("abcd")
    settings = {
        "features": [array_datasets.RBF],
        "widths": [2],
        "C": [0.5],
        "epsilon": 0.2,
        **EXACT_SETTINGS,
    }
    output = run_experiment(
        task=task, balanced=balanced, train={"own": write_dataset(clips)}, **settings
    )
    train, test = split_subject(output.join_clips(clips))
    distances = cdist(stack_features(train), stack_features(train), "sqeuclidean")
    gamma = 1 / (2 * distances.mean())
    C = 0.5 / (1 - np.exp(-gamma * distances).mean())  # scaling a kernel is scaling C
    if task == "au":
        svm = SVC(C=C, gamma=gamma, class_weight="balanced" if balanced else None, tol=1e-6)
        expected = svm.fit(stack_features(train), train.AU12).decision_function(
            stack_features(test)
        )
    else:
        svm = SVR(C=C, gamma=gamma, epsilon=0.2, tol=1e-6)
        expected = svm.fit(stack_features(train), train.AU12_level).predict(stack_features(test))
    assert_allclose(test.AU12_score, expected, atol=2e-3)
    fit = output.get_fits("a")["AU12"]
    assert (fit["rows"], fit["positives"]) == (len(train), train.AU12.sum())


def test_run_tunes_c_smoothing_and_threshold_on_inner_folds(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abcde", frames=30, signal=0.7)
    Cs = [0.01, 1, 30]
    settings = {"C": Cs, "inner_folds": "subject", "smoothing": [0, 0.1, 0.2], **EXACT_SETTINGS}
    output = run_experiment(train={"own": write_dataset(clips)}, **settings)
    train, test = split_subject(output.join_clips(clips))
    variance = stack_features(train).var(0).sum()
    inner = {}
    validation_scores = {}
    for C in Cs:
        inner[C] = train.AU12 * 0.0
        fold_scores = []
        for subject in "bcde":
            remaining, held_out = split_subject(train, subject)
            inner[C][held_out.index] = fit_linear_svm(
                stack_features(remaining), remaining.AU12, C, variance
            )(stack_features(held_out))
            fold_scores.append(roc_auc_score(held_out.AU12, inner[C][held_out.index]))
        validation_scores[C] = np.mean(fold_scores)
    fit = output.get_fits("a")["AU12"]
    C = max(validation_scores, key=validation_scores.get)
    assert (fit["C"], fit["inner_merit"]) == (C, pytest.approx(validation_scores[C], abs=1e-3))

    def smooth_scores(scores, rows, seconds):
        width = {0: 1, 0.1: 3, 0.2: 5}[seconds]
        return scores.groupby(rows.path).transform(
            lambda clip: clip.rolling(width, min_periods=1, center=True).mean()
        )

    def compute_best_f1(seconds):
        scores = smooth_scores(inner[C], train, seconds).to_numpy()
        detected = scores >= scores[:, None]
        return (2 * (detected @ train.AU12.to_numpy()) / (detected.sum(1) + train.AU12.sum())).max()

    seconds = max([0, 0.1, 0.2], key=compute_best_f1)
    assert fit["smoothing"] == seconds > 0
    tuned_f1 = f1_score(train.AU12, smooth_scores(inner[C], train, seconds) > fit["threshold"])
    assert tuned_f1 == pytest.approx(compute_best_f1(seconds))
    scores = test.AU12 * 0.0 + fit_linear_svm(stack_features(train), train.AU12, C)(
        stack_features(test)
    )
    assert_allclose(test.AU12_score, smooth_scores(scores, test, seconds), atol=2e-3)
    assert ((test.AU12_score > fit["threshold"]) == test.AU12_c).all()


def test_run_intensity_matches_inner_label_mean_and_deviation(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abcd")
    settings = {"inner_folds": "subject", "epsilon": 0.1, **EXACT_SETTINGS}
    output = run_experiment(task="intensity", train={"own": write_dataset(clips)}, **settings)
    train, test = split_subject(output.join_clips(clips))
    scale = np.sqrt(stack_features(train).var(0).sum())
    inner = []
    for subject in "bcd":
        remaining, held_out = split_subject(train, subject)
        svm = SVR(kernel="linear", epsilon=0.1, tol=1e-6).fit(
            stack_features(remaining) / scale, remaining.AU12_level
        )
        inner.extend(svm.predict(stack_features(held_out) / scale))
    standard = (test.AU12_score - np.mean(inner)) / np.std(inner)
    expected = train.AU12_level.mean() + train.AU12_level.std(ddof=0) * standard
    assert_allclose(test.AU12_r, expected.clip(0, 5), atol=5e-3)


def test_run_emotion_fits_one_against_all(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abcd", 3)
    output = run_experiment(
        task="emotion", clip_means=False, train={"own": write_dataset(clips)}, **EXACT_SETTINGS
    )
    train, test = split_subject(output.join_clips(clips))
    scores = [
        fit_linear_svm(stack_features(train), train.true_emotion == e)(stack_features(test))
        for e in array_datasets.EMOTIONS
    ]
    assert_allclose(test[[f"{e}_score" for e in array_datasets.EMOTIONS]].T, scores, atol=2e-3)
    assert test.emotion.tolist() == [array_datasets.EMOTIONS[i] for i in np.argmax(scores, 0)]
    for _, clip in output.predictions.groupby("path"):
        (vote,) = clip.clip_emotion.unique()
        assert vote in clip.emotion.mode().tolist()


@pytest.mark.parametrize("baseline", ["none", "subject"])
def test_run_emotion_learns_from_clip_means(run_experiment, write_dataset, baseline):
    clips = array_datasets.make_clips("abc", 3) + array_datasets.make_clips("de", 4, frames=12)
    output = run_experiment(
        task="emotion", baseline=baseline, train={"own": write_dataset(clips)}, **EXACT_SETTINGS
    )
    table = output.join_clips(clips)
    if baseline == "subject":
        subject_means = {
            subject: stack_features(rows).mean(0) for subject, rows in table.groupby("subject")
        }
        table["x"] = [
            x - subject_means[subject] for x, subject in zip(table.x, table.subject, strict=True)
        ]
    train, test = split_subject(table)
    means = np.stack([stack_features(rows).mean(0) for _, rows in train.groupby("path")])
    clip_emotions = train.groupby("path").true_emotion.first()
    C = len(train) / len(means)
    scores = [
        fit_linear_svm(means, clip_emotions == e, C)(stack_features(test))
        for e in array_datasets.EMOTIONS
    ]
    assert_allclose(test[[f"{e}_score" for e in array_datasets.EMOTIONS]].T, scores, atol=2e-3)
    fit = output.get_fits("a")["anger"]
    assert (fit["rows"], fit["positives"]) == (len(train), (train.true_emotion == "anger").sum())


@pytest.mark.parametrize("baseline", ["subject", "neutral"])
def test_run_with_baseline_subtracts_subject_mean(run_experiment, write_dataset, baseline):
    clips = array_datasets.make_clips("abcd")
    for clip in clips:
        clip.labels["neutral"] = 1 * (clip.labels.index < 2)
    output = run_experiment(
        baseline=baseline, train={"own": write_dataset(clips)}, **EXACT_SETTINGS
    )
    table = output.join_clips(clips)
    references = table[table.neutral == 1] if baseline == "neutral" else table
    means = {
        subject: stack_features(rows).mean(0) for subject, rows in references.groupby("subject")
    }
    table["x"] = [x - means[subject] for x, subject in zip(table.x, table.subject, strict=True)]
    train, test = split_subject(table)
    assert_allclose(
        test.AU12_score,
        fit_linear_svm(stack_features(train), train.AU12)(stack_features(test)),
        atol=2e-3,
    )

    # Frames that were said to be neutral would be negatives for free.
    measured = table[table.neutral == 0] if baseline == "neutral" else table
    reported = output.results["datasets"]["own"]
    assert reported["counts"]["AU12"]["coded"] == len(measured)
    expected = roc_auc_score(measured.AU12, measured.AU12_score)
    assert reported["overall"]["targets"]["AU12"]["2afc_pooled"] == pytest.approx(
        expected, abs=2e-6
    )
    assert any(f"{baseline} baseline" in note for note in output.results["notes"])


def test_run_with_optional_feature_keeps_it_only_where_it_helps(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abcdef")
    generator = np.random.default_rng(0)
    manifest = write_dataset(clips)
    for clip in clips:  # it gives AU01 away, and is noise to AU12
        extra = generator.normal(size=(20, 30))
        extra[:, 0] += 8 * clip.labels.AU01
        np.save(manifest.parent / f"{clip.name}.extra.npy", extra)
    pd.read_csv(manifest).assign(feature_extra=lambda t: t.path + ".extra.npy").to_csv(
        manifest, index=False
    )
    features = [array_datasets.LINEAR, array_datasets.LINEAR | {"name": "extra", "optional": True}]
    output = run_experiment(
        features=features, weight_floor=1, train={"own": manifest}, **EXACT_SETTINGS
    )
    assert output.get_fits("a")["AU01"]["weights"] == {"x": 0.5, "extra": 0.5}
    assert output.get_fits("a")["AU12"]["weights"] == {"x": 1, "extra": 0}
    train, test = split_subject(output.join_clips(clips))
    assert_allclose(
        test.AU12_score,
        fit_linear_svm(stack_features(train), train.AU12)(stack_features(test)),
        atol=2e-3,
    )


def rank_by_f_score(x, y):
    positive = x[y == 1]
    negative = x[y == 0]
    between = (positive.mean(0) - x.mean(0)) ** 2 + (negative.mean(0) - x.mean(0)) ** 2
    return np.argsort(-between / (positive.var(0, ddof=1) + negative.var(0, ddof=1)))


def test_run_with_selection_adds_columns_until_validation_stops_improving(
    run_experiment, write_dataset
):
    clips = array_datasets.make_clips("abcdef")
    generator = np.random.default_rng(0)
    for clip in clips:
        clip.x = generator.normal(size=(20, 40)).astype(np.float32)
        clip.x[:, 5:12] += 0.6 * clip.labels[["AU12"]].to_numpy()
    features = [array_datasets.LINEAR | {"select": "f-score"}]
    output = run_experiment(
        features=features, targets=["AU12"], train={"own": write_dataset(clips)}, **EXACT_SETTINGS
    )
    train, test = split_subject(output.join_clips(clips))

    def scores(rows, held_out, count):
        columns = rank_by_f_score(stack_features(rows), rows.AU12.to_numpy())[:count]
        svm = fit_linear_svm(
            stack_features(rows)[:, columns],
            rows.AU12,
            1,
            stack_features(train)[:, columns].var(0).sum(),
        )
        return svm(stack_features(held_out)[:, columns])

    def compute_validation_auc(count):
        folds = (split_subject(train, subject) for subject in "bcdef")
        return np.mean(
            [
                roc_auc_score(held_out.AU12, scores(remaining, held_out, count))
                for remaining, held_out in folds
            ]
        )

    count = next(
        count
        for count in range(2, 40, 2)
        if compute_validation_auc(count + 2) <= compute_validation_auc(count)
    )
    assert count > 2
    assert output.get_fits("a")["AU12"]["settings"]["x"]["selected"] == count / 40
    assert_allclose(test.AU12_score, scores(train, test, count), atol=2e-3)


def test_run_trains_each_target_on_datasets_that_may_supply_it(run_experiment, write_dataset):
    main = array_datasets.make_clips("abc")
    partial = array_datasets.make_clips("pq")
    restricted = array_datasets.make_clips("axy")
    for clip in partial:
        clip.labels = clip.labels[["AU01"]]
    for clip in restricted:
        clip.name = f"extra_{clip.name}"
    extra = {"manifest": write_dataset(restricted), "only_train": True, "targets": ["AU12"]}
    output = run_experiment(
        train={"main": write_dataset(main), "partial": write_dataset(partial), "extra": extra},
        **EXACT_SETTINGS,
    )
    assert set(output.predictions.subject) == set("abcpq")
    assert [*output.results["datasets"]] == ["main", "partial"]
    _, test = split_subject(output.join_clips(main))
    for au, source_clips in {"AU01": main + partial, "AU12": main + restricted}.items():
        train, _ = split_subject(
            array_datasets.build_frame_table(source_clips)
        )  # a's clips in the extra set are held out too
        expected = fit_linear_svm(stack_features(train), train[au])(stack_features(test))
        assert_allclose(test[f"{au}_score"], expected, atol=2e-3)
    assert output.results["datasets"]["partial"]["overall"]["targets"]["AU12"]["2afc"] is None


def test_run_with_skip_speech_excludes_speech_frames(run_experiment, write_dataset):
    clips = array_datasets.make_clips("abc")
    for clip in clips:
        clip.labels["speech"] = 1 * (clip.labels.index % 4 == 0)
    output = run_experiment(
        skip_speech=["au12"], train={"own": write_dataset(clips)}, **EXACT_SETTINGS
    )
    train, test = split_subject(output.join_clips(clips))
    for au, rows in {"AU01": train, "AU12": train[train.speech == 0]}.items():
        expected = fit_linear_svm(stack_features(rows), rows[au])(stack_features(test))
        assert_allclose(test[f"{au}_score"], expected, atol=2e-3)
    counts = output.results["datasets"]["own"]["counts"]
    assert (counts["AU01"]["coded"], counts["AU12"]["coded"]) == (120, 90)


@pytest.mark.parametrize("frames", ["apex", 4])
def test_run_with_frame_protocol_limits_training_only(run_experiment, write_dataset, frames):
    clips = array_datasets.make_clips("abcd", 3)
    for clip in clips:
        clip.labels["apex"] = 1 * clip.labels.index.isin([0, clip.labels.AU12.argmax()])
    datasets = {"own": {"manifest": write_dataset(clips), "frames": frames}}
    output = run_experiment(targets=["AU12"], train=datasets, **EXACT_SETTINGS)
    train, test = split_subject(output.join_clips(clips))
    train = train[train.apex == 1 if frames == "apex" else train.frame % 4 == 0]
    assert_allclose(
        test.AU12_score,
        fit_linear_svm(stack_features(train), train.AU12)(stack_features(test)),
        atol=2e-3,
    )
    assert output.results["datasets"]["own"]["counts"]["AU12"]["coded"] == 240


def test_run_gives_each_dataset_its_own_budget(run_experiment, write_dataset):
    datasets = {
        "one": write_dataset(array_datasets.make_clips("abcd")),
        "two": write_dataset(array_datasets.make_clips("xy")),
    }
    output = run_experiment(rows=40, train=datasets, **EXACT_SETTINGS)
    rows = {fold: output.get_fits(fold)["AU12"]["rows"] for fold in ("final", "a", "x")}
    assert rows == {"final": 80, "a": 70, "x": 60}


def test_run_again_computes_nothing(run_experiment, write_dataset):
    settings = {
        "features": [array_datasets.RBF, "lbp-top"],
        "train": {"own": write_dataset(array_datasets.make_clips("abc"))},
    }
    first = run_experiment(**settings)
    second = run_experiment(**settings)
    tasks = [{s: v["tasks"] for s, v in r.results["stages"].items()} for r in (first, second)]
    assert tasks[0]["Training machines"] == 8
    assert {stage for stage, count in tasks[1].items() if count} <= {"Reading files"}
    assert first.predictions.equals(second.predictions)
