"""Tune one fold's hyperparameters on its inner folds, and fit its SVMs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fera_dist.config.experiment import SearchConfig
from fera_dist.errors import InputError
from fera_dist.learning import Dual, Solution, decision, solve
from fera_dist.metrics import compute_icc, compute_roc_auc
from fera_dist.model.svm import KernelSVM, KernelTerm
from fera_dist.training.examples import TargetExamples
from fera_dist.training.kernel_candidates import (
    SELECTION_STEPS,
    FeatureSelection,
    FoldSamples,
    KernelCandidate,
    KernelSource,
)

FIT_VERSION = 2
_DROPPED = -1
# A kernel whose variance is below this fraction of its mean diagonal holds only rounding errors.
_MIN_RELATIVE_VARIANCE = 1e-6

# For each feature, the index of its kernel candidate or of its selection step, or `_DROPPED`.
type _KernelOptions = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TargetFit:
    """The result of one target's search.

    Attributes:
        svm: The SVM that is fitted on all samples of the fold.
        inner_svms: The SVM of each inner fold at the best hyperparameters. An inner fold whose
            training samples have a single class has none.
        summary: The hyperparameters and statistics of `svm`, under their stored names.
    """

    svm: KernelSVM
    inner_svms: dict[int, KernelSVM]
    summary: dict[str, Any]


@dataclass(frozen=True, eq=False)
class _Trial:
    """One solved SVM. The lists have one entry for each feature."""

    solution: Solution
    terms: list[KernelTerm]
    kernel_weights: list[float]
    settings: list[dict[str, float]]
    held_out_scores: np.ndarray
    validation_score: float


class _ScaledKernel(NamedTuple):
    """A candidate on the examples, divided by `scale`. A dropped or constant one has scale 0."""

    candidate: KernelCandidate
    scale: float


class _Split(NamedTuple):
    """One target in one inner fold. `train_mask` selects among the target's examples."""

    trainer: _TargetTrainer
    inner_fold: int
    train_mask: np.ndarray


def group_jointly_tuned_targets(task: str, target_count: int) -> list[list[int]]:
    """Return the groups of target indices that share their C and kernel hyperparameters.

    Emotions form one group, because their scores are compared with each other.
    """
    if task == "emotion":
        return [list(range(target_count))]
    return [[target] for target in range(target_count)]


def compute_kernel_scale(matrix: np.ndarray) -> float:
    """Return the variance in feature space of the (n, n) kernel `matrix`, or 0 if constant."""
    mean_diagonal = matrix.diagonal().mean(dtype=float)
    variance = float(mean_diagonal - matrix.sum(1).mean(dtype=float) / len(matrix))
    return variance if variance > _MIN_RELATIVE_VARIANCE * mean_diagonal else 0.0


def fit_targets(
    sources: Sequence[KernelSource],
    fold: FoldSamples,
    targets: Sequence[int],
    search_config: SearchConfig,
) -> list[TargetFit]:
    """Tune `targets` jointly on the inner folds of `fold`, and return the fit of each.

    `sources` has the kernels of each feature. `targets` index the columns of `fold.labels`, and
    must be coded on the same samples.

    The search is greedy: the fraction of selected columns, then C, then each kernel's
    hyperparameter, then which optional features to keep. Each step maximizes the targets' mean ROC
    AUC (2AFC), or ICC for intensity. A tie keeps the earlier value, but drops an optional feature.
    """
    kernel_cache: dict[int, tuple[int, _ScaledKernel]] = {}
    trainers = [
        _TargetTrainer(sources, TargetExamples(fold, target), search_config, kernel_cache)
        for target in targets
    ]
    selection_splits = _list_splits(trainers, fold.selection_fold_index)
    middle_C = search_config.C[len(search_config.C) // 2]
    options = _tune_feature_selection(sources, selection_splits, middle_C)

    splits = _list_splits(trainers, fold.inner_fold_index)
    C, best_trials = _tune_cost(splits, options, search_config.C)
    options, best_trials = _tune_kernels(sources, splits, options, C, best_trials)

    for feature_index, source in reversed(list(enumerate(sources))):
        is_optional = isinstance(source, list) and source[0].optional
        if not is_optional or len(options) - options.count(_DROPPED) == 1:
            continue
        candidate_options = _replace_option(options, feature_index, _DROPPED)
        candidate_C, trials = _tune_cost(splits, candidate_options, search_config.C)
        if _compute_pooled_score(splits, trials) >= _compute_pooled_score(splits, best_trials):
            options = candidate_options
            C = candidate_C
            best_trials = trials

    inner_trials: dict[_TargetTrainer, dict[int, _Trial]] = {trainer: {} for trainer in trainers}
    for split, trial in zip(splits, best_trials, strict=True):
        inner_trials[split.trainer][split.inner_fold] = trial
    return [trainer.fit_final_svm(options, C, inner_trials[trainer]) for trainer in trainers]


def _list_splits(trainers: Sequence[_TargetTrainer], fold_index: np.ndarray) -> list[_Split]:
    return [
        _Split(trainer, inner_fold, train_mask)
        for trainer in trainers
        for inner_fold, train_mask in trainer.examples.get_train_masks(fold_index).items()
    ]


def _replace_option(options: _KernelOptions, feature_index: int, option: int) -> _KernelOptions:
    return (*options[:feature_index], option, *options[feature_index + 1 :])


def _tune_feature_selection(
    sources: Sequence[KernelSource], splits: Sequence[_Split], C: float
) -> _KernelOptions:
    """Return the initial options. Each `FeatureSelection` adds columns while the score rises."""
    options = (0,) * len(sources)
    for feature_index, source in enumerate(sources):
        if not isinstance(source, FeatureSelection):
            continue
        best_score = -np.inf
        for step in range(SELECTION_STEPS):
            candidate_options = _replace_option(options, feature_index, step)
            _, trials = _tune_cost(splits, candidate_options, [C])
            score = _compute_mean_score(trials)
            if np.isnan(score) or score <= best_score:
                break
            options = candidate_options
            best_score = score
    return options


def _tune_cost(
    splits: Sequence[_Split], options: _KernelOptions, C_values: Sequence[float]
) -> tuple[float, list[_Trial]]:
    """Return the best of `C_values` (the middle one if no score is defined), and its trials."""
    paths = [split.trainer.solve_path(options, C_values, split.train_mask) for split in splits]
    scores = [_compute_mean_score([path[i] for path in paths]) for i in range(len(C_values))]
    best_index = len(C_values) // 2 if np.isnan(scores).all() else int(np.nanargmax(scores))
    return C_values[best_index], [path[best_index] for path in paths]


def _tune_kernels(
    sources: Sequence[KernelSource],
    splits: Sequence[_Split],
    options: _KernelOptions,
    C: float,
    best_trials: list[_Trial],
) -> tuple[_KernelOptions, list[_Trial]]:
    """Try each feature's other candidates in turn, and return the best options and their trials.

    `best_trials` are the trials of `splits` at `options` and `C`.
    """
    for feature_index, source in enumerate(sources):
        if isinstance(source, FeatureSelection):
            continue
        for option in range(1, len(source)):
            candidate_options = _replace_option(options, feature_index, option)
            trials = [
                split.trainer.solve_path(candidate_options, [C], split.train_mask, best.solution)[0]
                for split, best in zip(splits, best_trials, strict=True)
            ]
            if _compute_mean_score(trials) > _compute_mean_score(best_trials):
                options = candidate_options
                best_trials = trials
    return options, best_trials


def _compute_mean_score(trials: Sequence[_Trial]) -> float:
    """Return the mean of the defined validation scores of `trials`, or NaN if there are none."""
    scores = [trial.validation_score for trial in trials if not np.isnan(trial.validation_score)]
    return float(np.mean(scores)) if scores else np.nan


def _compute_pooled_score(splits: Sequence[_Split], trials: Sequence[_Trial]) -> float:
    """Return the mean over targets of the metric on the scores of all inner folds together.

    Unlike the mean over inner folds, it falls when scores shift with the subject, as the accuracy
    of a threshold would.
    """
    labels_and_scores: dict[_TargetTrainer, list[np.ndarray]] = {}
    for split, trial in zip(splits, trials, strict=True):
        y_true = split.trainer.examples.y[~split.train_mask]
        pair = np.stack([y_true, trial.held_out_scores])
        labels_and_scores.setdefault(split.trainer, []).append(pair)
    scores = [trainer.metric(*np.hstack(pairs)) for trainer, pairs in labels_and_scores.items()]
    return float(np.mean(scores)) if scores else np.nan


class _TargetTrainer:
    """Solves SVMs on the `examples` of one target.

    `kernel_cache` maps each feature's index to its latest option and that option's kernel. Jointly
    tuned targets share it.
    """

    def __init__(
        self,
        sources: Sequence[KernelSource],
        examples: TargetExamples,
        search_config: SearchConfig,
        kernel_cache: dict[int, tuple[int, _ScaledKernel]],
    ) -> None:
        self.examples = examples
        self.metric = compute_icc if search_config.task == "intensity" else compute_roc_auc
        self._sources = sources
        self._config = search_config
        self._kernel_cache = kernel_cache

    def solve_path(
        self,
        options: _KernelOptions,
        C_values: Sequence[float],
        train_mask: np.ndarray,
        warm_start: Solution | None = None,
    ) -> list[_Trial]:
        """Return a trial for each of `C_values`, each warm-started from the previous solution."""
        kernels = [self._get_kernel(i, option, train_mask) for i, option in enumerate(options)]
        matrices = [candidate.matrix for candidate, scale in kernels if scale]
        if not matrices:
            raise InputError(
                "Every training sample has the same features, so there is nothing to learn; "
                "check that the manifest lists different videos or images."
            )
        if warm_start and len(warm_start.weights) != len(matrices):
            warm_start = None
        train_indices = np.flatnonzero(train_mask)
        held_out_indices = np.flatnonzero(~train_mask)
        settings = [candidate.setting for candidate, _ in kernels]
        trials = []
        # C is the cost of one sample, and an example may average several.
        for example_cost in np.multiply(C_values, self.examples.sample_counts.mean()).tolist():
            solution = solve(
                matrices,
                self._build_dual(example_cost, train_indices),
                start=warm_start,
                solver=self._config.solver,
                tol=self._config.tol,
                floor=self._config.weight_floor,
            )
            warm_start = solution
            solved_weights = iter(solution.weights.tolist())
            weights = [next(solved_weights) if scale else 0.0 for _, scale in kernels]
            terms = [
                KernelTerm(candidate.kernel, weight / scale if scale else 0.0, candidate.columns)
                for (candidate, scale), weight in zip(kernels, weights, strict=True)
            ]
            scores = decision(matrices, solution, held_out_indices)
            validation_score = self.metric(self.examples.y[held_out_indices], scores)
            trials.append(_Trial(solution, terms, weights, settings, scores, validation_score))
        return trials

    def fit_final_svm(
        self, options: _KernelOptions, C: float, inner_trials: Mapping[int, _Trial]
    ) -> TargetFit:
        """Fit all examples at `options` and `C`. `inner_trials` has each inner fold's trial."""
        examples = self.examples
        (trial,) = self.solve_path(options, [C], np.ones(len(examples.y), bool))
        inner_score = _compute_mean_score(list(inner_trials.values()))
        summary = {
            "C": C,
            "weights": trial.kernel_weights,
            "settings": trial.settings,
            "gap": trial.solution.gap,
            "inner_merit": None if np.isnan(inner_score) else inner_score,
            "rows": len(examples.sample_indices),
            "positives": int(examples.sample_counts[examples.y > 0].sum()),
            "support_vectors": int(examples.sample_counts[trial.solution.dual_coef != 0].sum()),
        }
        inner_svms = {index: self._build_svm(inner) for index, inner in inner_trials.items()}
        return TargetFit(self._build_svm(trial), inner_svms, summary)

    def _build_dual(self, C: float, train_indices: np.ndarray) -> Dual:
        y = self.examples.y[train_indices]
        if self._config.task == "intensity":
            return Dual.regression(y, C, self._config.epsilon, train_indices)
        return Dual.classification(2 * y - 1, C, train_indices, self._config.balanced)

    def _get_kernel(self, feature_index: int, option: int, train_mask: np.ndarray) -> _ScaledKernel:
        """Return a feature's kernel for `option`. Columns are selected on `train_mask` only."""
        source = self._sources[feature_index]
        cache = self._kernel_cache
        if isinstance(source, FeatureSelection):
            sample_indices, y = self.examples.get_samples(train_mask)
            candidate = source.build_candidate(option, sample_indices, 2 * y - 1)
        elif option == _DROPPED:
            return _ScaledKernel(replace(source[0], setting={}), 0.0)
        elif feature_index in cache and cache[feature_index][0] == option:
            return cache[feature_index][1]
        else:
            candidate = source[option]
        matrix = self.examples.reduce_kernel(candidate.matrix)
        scale = compute_kernel_scale(matrix)
        factor = np.float32(1 / scale if scale else 0.0)
        kernel = _ScaledKernel(replace(candidate, matrix=matrix * factor), scale)
        cache[feature_index] = option, kernel
        return kernel

    def _build_svm(self, trial: _Trial) -> KernelSVM:
        coef = self.examples.expand_coefficients(trial.solution.dual_coef)
        return KernelSVM(coef, trial.solution.intercept, tuple(trial.terms))
