"""Multiple-kernel learning as scikit-learn estimators, with one kernel per group of columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import ValidationError
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fera_dist.config.experiment import SearchConfig
from fera_dist.errors import InputError
from fera_dist.estimators.kernel_groups import KernelGroup, KernelSpecification, parse_kernel_groups
from fera_dist.kernels import compute_pairwise, get_base_operation
from fera_dist.learning import Dual, solve
from fera_dist.model.scoring import ScorerOptions, TrainingFeatures, build_term_scorer
from fera_dist.model.svm import KernelSVM, KernelTerm
from fera_dist.training.kernel_candidates import (
    FoldSamples,
    KernelCandidate,
    build_kernel_candidates,
)
from fera_dist.training.search import compute_kernel_scale


class _BaseMKL(BaseEstimator):
    """Fitting and scoring of one or more SVMs with the same training samples and kernels."""

    kernels: KernelSpecification
    C: float
    width: float
    degree: int
    solver: str
    tol: float

    def _fit_svms(self, X: np.ndarray, duals: Sequence[Dual]) -> None:
        """Fit one SVM for each of `duals` on the (n, d) samples `X`; set the fitted attributes."""
        search_config = self._build_search_config()
        self._origin = X.min(axis=0, initial=0)
        column_names = getattr(self, "feature_names_in_", ())
        groups = parse_kernel_groups(self.kernels, self.n_features_in_, column_names)
        candidates = [self._build_kernel(X, group, search_config) for group in groups]

        scales = np.array([compute_kernel_scale(candidate.matrix) for candidate in candidates])
        nonconstant_indices = np.flatnonzero(scales)
        if not len(nonconstant_indices):
            raise InputError("All samples in X are identical, so there is nothing to learn.")
        matrices = [candidates[index].matrix for index in nonconstant_indices]
        for matrix, scale in zip(matrices, scales[nonconstant_indices], strict=True):
            matrix *= np.float32(1 / scale)
        solutions = [solve(matrices, dual, solver=self.solver, tol=self.tol) for dual in duals]

        dual_coef = np.stack([solution.dual_coef for solution in solutions])
        self.support_ = np.flatnonzero(dual_coef.any(axis=0))
        self.dual_coef_ = dual_coef[:, self.support_]
        self.intercept_ = np.array([solution.intercept for solution in solutions])
        self.gap_ = np.array([solution.gap for solution in solutions])
        self.kernel_scales_ = scales
        self.kernel_weights_ = np.zeros((len(duals), len(groups)))
        self.kernel_weights_[:, nonconstant_indices] = [solution.weights for solution in solutions]
        self._groups = groups
        self._fitted_kernels = [candidate.kernel for candidate in candidates]
        self._support_vectors = [
            group.extract_samples(X[self.support_], self._origin) for group in groups
        ]

    def _build_search_config(self) -> SearchConfig:
        """Return a search configuration whose only candidates are `width` and `degree`."""
        try:
            return SearchConfig.model_validate({"widths": self.width, "degrees": self.degree})
        except ValidationError as error:
            reason = error.errors()[0]["msg"].lower()
            raise InputError(f"width is {self.width} and degree {self.degree}: {reason}.") from None

    def _build_kernel(
        self, X: np.ndarray, group: KernelGroup, search_config: SearchConfig
    ) -> KernelCandidate:
        """Return the unscaled kernel of `group` on `X`, with the parameters in `search_config`."""
        samples = group.extract_samples(X, self._origin)
        base_gram_matrix = compute_pairwise(samples, None, get_base_operation(group.feature.kernel))
        # One fold with every sample, and without labels, inner folds or a baseline.
        unused = np.zeros(len(X), bool)
        fold = FoldSamples(np.ones(len(X), bool), unused, unused, unused, unused, unused, unused)
        return build_kernel_candidates(group.feature, base_gram_matrix, fold, search_config)[0]

    def _compute_scores(self, X: Any) -> np.ndarray:
        """Return the (n, SVMs) scores of the (n, d) samples `X`."""
        check_is_fitted(self)
        X = validate_data(self, X, reset=False)
        gains = self.kernel_weights_ / np.where(self.kernel_scales_, self.kernel_scales_, 1)
        svms = [
            KernelSVM(
                coef, 0.0, tuple(map(KernelTerm, self._fitted_kernels, svm_gains, strict=True))
            )
            for coef, svm_gains in zip(self.dual_coef_, gains, strict=True)
        ]
        scores = np.tile(self.intercept_, (len(X), 1))
        for group_index, group in enumerate(self._groups):
            if not len(self.support_) or not gains[:, group_index].any():
                continue
            samples = group.extract_samples(X, self._origin)
            support_vectors = self._support_vectors[group_index]
            dtype = np.result_type(samples, support_vectors)
            training_features = TrainingFeatures(
                group.feature, {}, support_vectors.astype(dtype, copy=False)
            )
            terms = [(svm_index, svm, group_index) for svm_index, svm in enumerate(svms)]
            score_terms = build_term_scorer(training_features, terms, ScorerOptions())
            scores += score_terms(samples.astype(dtype, copy=False))
        return scores


class MKLClassifier(ClassifierMixin, _BaseMKL):
    """An SVM that learns a convex combination of its kernels (Senechal et al. 2012, equation 12).

    `kernels` is one name, or pairs of a name and its columns of X (a slice, indices, a mask, or the
    column names of a data frame). The names are "intersection", "rbf", "linear" and "polynomial".
    As in an experiment, each kernel is divided by its variance on the training samples, and the
    gamma of an RBF kernel is 1 / (`width` x their mean squared distance). `degree` is that of a
    polynomial kernel.

    `C` is the cost of a margin error, and `class_weight` multiplies it for each class: "balanced",
    or a dictionary. `solver` and `tol` are as in `solve_mkl`. With more than two classes, there is
    one one-vs-rest SVM per class.

    After `fit`, `kernel_weights_` is (SVMs, kernels), `dual_coef_` is (SVMs, len(`support_`)), and
    `intercept_` and the duality gap `gap_` have one value per SVM.

    >>> X = [[0, 5], [1, 3], [8, 3], [9, 5]]
    >>> model = MKLClassifier([("intersection", [0]), ("rbf", [1])]).fit(X, ["a", "a", "b", "b"])
    >>> model.predict([[7, 4]]).tolist(), model.kernel_weights_.round(2).tolist()
    (['b'], [[1.0, 0.0]])
    """

    def __init__(
        self,
        kernels: KernelSpecification = "intersection",
        *,
        C: float = 1.0,
        class_weight: str | dict[Any, float] | None = None,
        width: float = 1.0,
        degree: int = 3,
        solver: str = "level",
        tol: float = 1e-3,
    ) -> None:
        self.kernels = kernels
        self.C = C
        self.class_weight = class_weight
        self.width = width
        self.degree = degree
        self.solver = solver
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the classifier to the (n, d) samples `X` and their (n,) class labels `y`."""
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        class_count = len(self.classes_)
        if class_count < 2:
            raise InputError(f"y has only one class, {y[0]}; a classifier needs two or more.")
        sample_weights = compute_sample_weight(self.class_weight, y)
        if not ((sample_weights > 0) & (sample_weights < np.inf)).all():
            raise InputError(f"class_weight is {self.class_weight!r}; pass factors above 0.")
        positive_classes = [1] if class_count == 2 else range(class_count)
        duals = []
        for positive_class in positive_classes:
            dual = Dual.classification(np.where(class_indices == positive_class, 1, -1), self.C)
            duals.append(replace(dual, upper=dual.upper * sample_weights))
        self._fit_svms(X, duals)
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores of `X`: (n,) for ``classes_[1]`` if binary, otherwise (n, classes)."""
        scores = self._compute_scores(X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Any) -> np.ndarray:
        """Return the (n,) labels of the highest-scoring class for the samples `X`."""
        scores = self.decision_function(X)
        class_indices = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[class_indices]


class MKLRegressor(RegressorMixin, _BaseMKL):
    """Support vector regression that learns a convex combination of its kernels.

    An error up to `epsilon` has no cost. The other parameters and the fitted attributes are as in
    `MKLClassifier`.

    >>> model = MKLRegressor("linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(1).tolist()
    [7.0]
    """

    def __init__(
        self,
        kernels: KernelSpecification = "intersection",
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        width: float = 1.0,
        degree: int = 3,
        solver: str = "level",
        tol: float = 1e-3,
    ) -> None:
        self.kernels = kernels
        self.C = C
        self.epsilon = epsilon
        self.width = width
        self.degree = degree
        self.solver = solver
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the regressor to the (n, d) samples `X` and their (n,) targets `y`."""
        X, y = validate_data(self, X, y, ensure_min_samples=2, y_numeric=True)
        self._fit_svms(X, [Dual.regression(y, self.C, self.epsilon)])
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the (n,) predicted targets of the samples `X`."""
        return self._compute_scores(X)[:, 0]
