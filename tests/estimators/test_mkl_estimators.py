"""MKLClassifier and MKLRegressor, against scikit-learn's checks and libsvm."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from fera_dist import LBP, MKLClassifier, MKLRegressor
from fera_dist.errors import InputError

TWO_KERNELS = [("rbf", slice(None)), ("linear", [0])]


@pytest.fixture
def regression_dataset():
    """90 samples of 6 integer-valued features, and targets that depend on the first two."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (90, 6)).astype(float)
    return X, X[:, 0] - X[:, 1] + rng.normal(0, 3, 90)


def compute_squared_distances(left, right):
    return ((left[:, None] - right) ** 2).sum(axis=2)


def compute_reference_kernel(kernel_name, X, X_train):
    """Return the kernel between `X` and `X_train` at width 2, tuned and scaled on `X_train`."""

    def compute_unscaled_kernel(samples):
        mean_squared_distance = compute_squared_distances(X_train, X_train).mean()
        mean_squared_norm = (X_train**2).sum(axis=1).mean()
        return {
            "intersection": np.minimum(samples[:, None], X_train).sum(axis=2),
            "linear": samples @ X_train.T,
            "rbf": np.exp(
                -compute_squared_distances(samples, X_train) / (2 * mean_squared_distance)
            ),
            "polynomial": (samples @ X_train.T / mean_squared_norm + 1) ** 3,
        }[kernel_name]

    train_kernel = compute_unscaled_kernel(X_train)
    variance = train_kernel.diagonal().mean() - train_kernel.mean()
    return compute_unscaled_kernel(X) / variance


@parametrize_with_checks(
    [MKLClassifier(), MKLClassifier(TWO_KERNELS), MKLRegressor(), MKLRegressor(TWO_KERNELS)]
)
def test_mkl_estimator_sklearn_check_passes(estimator, check):
    check(estimator)


@pytest.mark.parametrize("class_weight", [None, "balanced", {True: 4}])
@pytest.mark.parametrize("kernel_name", ["intersection", "linear", "rbf", "polynomial"])
def test_mkl_estimators_single_kernel_match_libsvm(regression_dataset, kernel_name, class_weight):
    X, targets = regression_dataset
    X_train = X[:60]
    X_test = X[60:] + 0.5
    train_targets = targets[:60]
    train_labels = train_targets > 3
    train_kernel = compute_reference_kernel(kernel_name, X_train, X_train)
    test_kernel = compute_reference_kernel(kernel_name, X_test, X_train)
    parameters = {"C": 2, "tol": 1e-7}

    classifier = MKLClassifier(kernel_name, width=2, class_weight=class_weight, **parameters)
    svc = SVC(kernel="precomputed", class_weight=class_weight, **parameters)
    actual = classifier.fit(X_train, train_labels).decision_function(X_test)
    expected = svc.fit(train_kernel, train_labels).decision_function(test_kernel)
    np.testing.assert_allclose(actual, expected, atol=5e-3)

    regressor = MKLRegressor(kernel_name, width=2, **parameters)
    svr = SVR(kernel="precomputed", **parameters)
    actual = regressor.fit(X_train, train_targets).predict(X_test)
    expected = svr.fit(train_kernel, train_targets).predict(test_kernel)
    np.testing.assert_allclose(actual, expected, atol=2e-2)


def test_mkl_classifier_multiclass_matches_libsvm_on_weighted_kernel_sum(regression_dataset):
    X, targets = regression_dataset
    X[:, 5] = 7  # makes the linear kernel constant
    y = np.array(["low", "middle", "high"])[np.digitize(targets, [-4, 4])]
    data_frame = pd.DataFrame(X, columns=list("abcdef"))
    groups = [("intersection", ["a", "c"]), ("rbf", np.arange(6) == 1), ("linear", "f")]
    model = MKLClassifier(groups, width=2, tol=1e-6).fit(data_frame, y)
    assert (model.kernel_weights_[:, :2] > 0).all()
    assert not model.kernel_weights_[:, 2].any()

    kernels = [
        compute_reference_kernel("intersection", X[:, [0, 2]], X[:, [0, 2]]),
        compute_reference_kernel("rbf", X[:, [1]], X[:, [1]]),
    ]
    scores = model.decision_function(data_frame)
    for class_index, label in enumerate(model.classes_):
        combined_kernel = np.tensordot(model.kernel_weights_[class_index, :2], kernels, 1)
        svc = SVC(kernel="precomputed", tol=1e-7).fit(combined_kernel, y == label)
        expected = svc.decision_function(combined_kernel)
        np.testing.assert_allclose(scores[:, class_index], expected, atol=2e-2)


def test_mkl_classifier_negative_features_intersection_is_shift_invariant(regression_dataset):
    X, targets = regression_dataset
    train_labels = targets[:60] > 0
    model = MKLClassifier(tol=1e-6).fit(X[:60], train_labels)
    shifted_model = MKLClassifier(tol=1e-6).fit(X[:60] - 100, train_labels)
    expected = model.decision_function(X[60:] - 2)
    np.testing.assert_allclose(shifted_model.decision_function(X[60:] - 102), expected, atol=1e-3)


def test_mkl_classifier_grid_search_by_subject_separates_classes():
    images = np.random.default_rng(0).integers(200, size=(48, 16, 16), dtype=np.uint8)
    y = np.arange(48) % 2
    subjects = np.arange(48) // 8
    images[y == 1, ::2] += 55
    parameter_grid = {"lbp__grid": [1, 2], "mklclassifier__C": [0.1, 10]}
    search = GridSearchCV(make_pipeline(LBP(), MKLClassifier()), parameter_grid, cv=GroupKFold(3))
    assert search.fit(images, y, groups=subjects).best_score_ > 0.9


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kernels": "rfb"}, "did you mean 'rbf'"),
        ({"kernels": ["rbf", "linear"]}, "pairs of a name and its columns"),
        ({"kernels": [("rbf", [6])]}, "not among the 6"),
        ({"kernels": [("rbf", slice(6, None))]}, "not among the 6"),
        ({"kernels": [("rbf", ["a"])]}, "not among the 6"),
        ({"width": 0}, "width is 0"),
        ({"C": -1}, "C is -1"),
        ({"class_weight": {True: 0}}, "factors above 0"),
    ],
)
def test_mkl_classifier_invalid_parameter_raises(regression_dataset, parameters, message):
    X, targets = regression_dataset
    with pytest.raises(InputError, match=message):
        MKLClassifier(**parameters).fit(X, targets > 0)
