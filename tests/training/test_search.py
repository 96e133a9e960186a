"""The hyperparameter search, against a brute-force search with scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.svm import SVC, SVR

from fera_dist.config.experiment import SearchConfig
from fera_dist.errors import InputError
from fera_dist.features import PrecomputedFeature
from fera_dist.training.kernel_candidates import (
    FeatureSelection,
    FoldSamples,
    build_kernel_candidates,
)
from fera_dist.training.search import compute_kernel_scale, fit_targets, group_jointly_tuned_targets

SAMPLE_COUNT = 120
INNER_FOLD_INDEX = np.arange(SAMPLE_COUNT) // 40


def make_config(**settings):
    return SearchConfig(**{"tol": 1e-7, "C": [1], "widths": [1], **settings})


def make_fold(labels, **fields):
    fold = FoldSamples(
        train_mask=np.ones(SAMPLE_COUNT, bool),
        labels=np.asarray(labels, np.float32).reshape(SAMPLE_COUNT, -1),
        inner_fold_index=INNER_FOLD_INDEX,
        selection_fold_index=INNER_FOLD_INDEX,
        subject_index=INNER_FOLD_INDEX,
        is_reference=np.zeros(SAMPLE_COUNT, bool),
        example_index=np.arange(SAMPLE_COUNT),
    )
    return replace(fold, **fields)


def make_source(X, fold, config, **settings):
    feature = PrecomputedFeature(kind="own", name="x", **settings)
    return build_kernel_candidates(feature, X @ X.T, fold, config)


def generate_samples(seed=0):
    """Return samples whose noisy labels depend on their distance from the origin."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(SAMPLE_COUNT, 3))
    radii = np.linalg.norm(X[:, :2], axis=1) + rng.normal(0, 0.3, SAMPLE_COUNT)
    return X, (radii > 1.3).astype(float)


def compute_rbf(X, width=1):
    return rbf_kernel(X, gamma=1 / (width * euclidean_distances(X, squared=True).mean()))


def scale_kernel(kernel):
    return kernel / (kernel.diagonal().mean() - kernel.mean())


def compute_svc_scores(kernel, y, C, train_mask=None):
    """Return the scores of all samples from scikit-learn's SVC on those in `train_mask`."""
    train = np.arange(len(y)) if train_mask is None else np.flatnonzero(train_mask)
    svc = SVC(kernel="precomputed", C=C, class_weight="balanced", tol=1e-8)
    return svc.fit(kernel[np.ix_(train, train)], y[train]).decision_function(kernel[:, train])


def compute_inner_auc(kernel, y, C):
    aucs = []
    for inner_fold in range(3):
        is_held_out = inner_fold == INNER_FOLD_INDEX
        scores = compute_svc_scores(kernel, y, C, ~is_held_out)
        aucs.append(roc_auc_score(y[is_held_out], scores[is_held_out]))
    return np.mean(aucs)


def compute_chen_lin_scores(X, y):
    """Return Chen and Lin's F-score of each column of `X`."""
    classes = [X[y == 0], X[y == 1]]
    between_class = sum((samples.mean(0) - X.mean(0)) ** 2 for samples in classes)
    return between_class / sum(samples.var(0, ddof=1) for samples in classes)


def compute_svm_scores(svm, unscaled_kernel):
    return svm.terms[0].gain * unscaled_kernel @ svm.coef + svm.intercept


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_fit_targets_one_kernel_matches_brute_force_search(seed):
    X, y = generate_samples(seed)
    config = make_config(C=[0.03, 1, 30], widths=[0.05, 0.3, 4])
    fold = make_fold(y)
    (fit,) = fit_targets([make_source(X, fold, config)], fold, [0], config)

    kernels = {width: scale_kernel(compute_rbf(X, width)) for width in (0.3, 0.05, 4)}
    C = max(config.C, key=lambda C: compute_inner_auc(kernels[0.3], y, C))
    width = max(kernels, key=lambda width: compute_inner_auc(kernels[width], y, C))
    assert fit.summary["C"] == C
    assert fit.summary["settings"] == [{"width": width}]
    assert fit.summary["inner_merit"] == pytest.approx(compute_inner_auc(kernels[width], y, C))
    assert fit.summary["positives"] == y.sum()
    scores = compute_svm_scores(fit.svm, compute_rbf(X, width))
    np.testing.assert_allclose(scores, compute_svc_scores(kernels[width], y, C), atol=1e-2)
    assert list(fit.inner_svms) == [0, 1, 2]
    for inner_fold, svm in fit.inner_svms.items():
        train_mask = inner_fold != INNER_FOLD_INDEX
        assert not svm.coef[~train_mask].any()
        expected = compute_svc_scores(kernels[width], y, C, train_mask)
        scores = compute_svm_scores(svm, compute_rbf(X, width))
        np.testing.assert_allclose(scores, expected, atol=1e-2)


def test_fit_targets_intensity_matches_svr():
    X, _ = generate_samples()
    y = np.linalg.norm(X, axis=1).round()
    config = make_config(task="intensity", epsilon=0.2)
    fold = make_fold(y)
    (fit,) = fit_targets([make_source(X, fold, config)], fold, [0], config)
    kernel = scale_kernel(compute_rbf(X))
    expected = SVR(kernel="precomputed", epsilon=0.2, tol=1e-8).fit(kernel, y).predict(kernel)
    np.testing.assert_allclose(compute_svm_scores(fit.svm, compute_rbf(X)), expected, atol=1e-2)


def test_fit_targets_uncoded_and_held_out_samples_get_zero_coefficients():
    X, y = generate_samples()
    is_labelled = np.arange(SAMPLE_COUNT) % 4 > 0
    config = make_config()
    train_mask = np.arange(SAMPLE_COUNT + 10) >= 10
    fold = make_fold(np.where(is_labelled, y, np.nan), train_mask=train_mask)
    (fit,) = fit_targets([make_source(X, fold, config)], fold, [0], config)
    assert fit.summary["rows"] == 90
    assert not fit.svm.coef[:10].any()
    assert not fit.svm.coef[10:][~is_labelled].any()
    kernel = compute_rbf(X)[np.ix_(is_labelled, is_labelled)]
    scores = compute_svm_scores(replace(fit.svm, coef=fit.svm.coef[10:][is_labelled]), kernel)
    expected = compute_svc_scores(scale_kernel(kernel), y[is_labelled], 1)
    np.testing.assert_allclose(scores, expected, atol=1e-2)


def test_fit_targets_grouped_samples_match_svc_on_their_means():
    X, _ = generate_samples()
    means = X.reshape(30, 4, 3).mean(1)
    y = (means[:, 0] + 0.2 * np.cos(np.arange(30)) > 0).astype(float)
    config = make_config(C=[0.5])
    fold = make_fold(y.repeat(4), example_index=np.arange(30).repeat(4))
    (fit,) = fit_targets([make_source(X, fold, config, kernel="linear")], fold, [0], config)
    expected = compute_svc_scores(scale_kernel(means @ means.T), y, C=0.5 * 4)
    np.testing.assert_allclose(compute_svm_scores(fit.svm, means @ X.T), expected, atol=1e-2)


def test_fit_targets_joint_targets_maximize_their_mean_auc():
    X, y = generate_samples()
    labels = np.stack([y, X[:, 2] + np.cos(np.arange(SAMPLE_COUNT)) > 0], 1)
    config = make_config(task="emotion", C=[0.03, 1, 30])
    fold = make_fold(labels)
    fits = fit_targets([make_source(X, fold, config)], fold, [0, 1], config)
    kernel = scale_kernel(compute_rbf(X))
    C = max(config.C, key=lambda C: sum(compute_inner_auc(kernel, y, C) for y in labels.T))
    assert [fit.summary["C"] for fit in fits] == [C, C]


def test_fit_targets_single_class_inner_fold_has_no_svm_and_keeps_middle_cost():
    X, y = generate_samples()
    config = make_config(C=[0.1, 1, 10])
    fold = make_fold(y * (INNER_FOLD_INDEX == 0))
    (fit,) = fit_targets([make_source(X, fold, config)], fold, [0], config)
    assert list(fit.inner_svms) == [1, 2]
    assert fit.summary["inner_merit"] is None
    assert fit.summary["C"] == 1


@pytest.mark.parametrize("is_optional", [False, True])
def test_fit_targets_noise_feature_is_dropped_only_if_optional(is_optional):
    X, y = generate_samples()
    noise, _ = generate_samples(seed=9)
    config = make_config(weight_floor=1, tol=1e-3)
    fold = make_fold(y)
    sources = [make_source(values, fold, config, optional=is_optional) for values in (X, noise)]
    (fit,) = fit_targets(sources, fold, [0], config)
    assert fit.summary["weights"] == pytest.approx([1, 0] if is_optional else [0.5, 0.5])


def test_fit_targets_feature_selection_ranks_columns_on_training_samples_only():
    _, y = generate_samples()
    X = np.random.default_rng(1).normal(size=(SAMPLE_COUNT, 40)).astype(np.float32)
    X[:, 7] += 20 * y  # separates the classes, so further columns cannot raise the AUC
    fold = make_fold(y)
    (fit,) = fit_targets([FeatureSelection(X, fold)], fold, [0], make_config())
    assert fit.summary["settings"] == [{"selected": 0.05}]
    selections = set()
    for inner_fold, svm in [(-1, fit.svm), *fit.inner_svms.items()]:
        train_mask = inner_fold != INNER_FOLD_INDEX
        f_scores = compute_chen_lin_scores(X[train_mask], y[train_mask])
        columns = np.flatnonzero(svm.terms[0].columns).tolist()
        assert columns == sorted(np.argsort(-f_scores)[:2])
        selections.add(tuple(columns))
    assert len(selections) > 1


def test_fit_targets_constant_features_raise():
    _, y = generate_samples()
    config = make_config()
    fold = make_fold(y)
    with pytest.raises(InputError, match="nothing to learn"):
        fit_targets([make_source(np.ones((SAMPLE_COUNT, 3)), fold, config)], fold, [0], config)


def test_compute_kernel_scale_linear_kernel_equals_total_variance():
    X, _ = generate_samples()
    assert compute_kernel_scale(X @ X.T) == pytest.approx(X.var(0).sum())
    assert compute_kernel_scale(np.full((5, 5), 0.1, np.float32)) == 0


def test_group_jointly_tuned_targets_groups_emotions_only():
    assert group_jointly_tuned_targets("emotion", 3) == [[0, 1, 2]]
    assert group_jointly_tuned_targets("au", 2) == [[0], [1]]
