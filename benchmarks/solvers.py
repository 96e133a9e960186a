"""Time the solvers against standard baselines, in CPU seconds on one thread, with their scores.

From the checkout: python -m benchmarks.solvers [--scale 0.1] [--uci DIRECTORY]
"""

import argparse
from functools import partial
from pathlib import Path

import cvxpy as cp
import numpy as np
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from benchmarks.timing import measure_cpu_time
from fera_dist.learning import Dual, decision, solve, solve_mkl
from fera_dist.metrics import compute_roc_auc
from tests.support.mkl_problems import (
    UCI_DATASETS,
    load_uci_problem,
    load_uci_reference,
    make_rbf_problem,
)

C_VALUES = [0.01, 0.1, 1, 10, 100]
FOLD_COUNT = 3


def print_comparison(task_name, result, baseline_name, baseline_result):
    """Print one table row. `result` and `baseline_result` are pairs of seconds and a score."""
    seconds, score = result
    baseline_seconds, baseline_score = baseline_result
    print(
        f"| {task_name} | {seconds:.3f} s | {score:.6g} "
        f"| {baseline_name} | {baseline_seconds:.3f} s | {baseline_score:.6g} "
        f"| {baseline_seconds / seconds:.1f}x |"
    )


def compute_mkl_objective(kernels, y, **options):
    """Return the objective that `solve_mkl` reaches on `kernels` and `y` with `options`."""
    return solve_mkl(kernels, y, **options).objective


def solve_baseline_qcqp(kernels, y):
    """Return the optimum for `kernels` and `y` at C = 1, from a direct formulation in cvxpy."""
    coef = cp.Variable(len(y))
    max_quadratic_term = cp.Variable()
    alpha = cp.multiply(y, coef)
    factors = np.linalg.cholesky(kernels + 1e-8 * np.eye(len(y)), upper=True)
    constraints = [cp.sum_squares(factor @ coef) <= 2 * max_quadratic_term for factor in factors]
    constraints += [cp.sum(coef) == 0, alpha >= 0, alpha <= 1]
    problem = cp.Problem(cp.Maximize(y @ coef - max_quadratic_term), constraints)
    return problem.solve(solver=cp.CLARABEL)


def run_warm_start_search(kernels, y):
    """Return the best cross-validated ROC AUC over C_VALUES for `kernels` and `y`, with `solve`."""
    mean_scores = np.zeros(len(C_VALUES))
    for train_rows, test_rows in KFold(FOLD_COUNT).split(y):
        solution = None
        for index, C in enumerate(C_VALUES):
            dual = Dual.classification(y[train_rows], C, train_rows)
            solution = solve(kernels, dual, start=solution)
            test_scores = decision(kernels, solution, test_rows)
            mean_scores[index] += compute_roc_auc(y[test_rows], test_scores) / FOLD_COUNT
    return mean_scores.max()


def run_sklearn_search(kernel, y):
    """Return the best cross-validated ROC AUC over C_VALUES for `kernel` and `y`, with SVC."""
    search = GridSearchCV(
        SVC(kernel="precomputed"),
        {"C": C_VALUES},
        scoring="roc_auc",
        cv=KFold(FOLD_COUNT),
        refit=False,
    )
    return search.fit(kernel, y).best_score_


def compare_with_qcqp(sample_count):
    """Print the comparison with cvxpy on three kernels of `sample_count` samples."""
    kernels, y = make_rbf_problem(sample_count)
    result = measure_cpu_time(partial(compute_mkl_objective, kernels, y), 5)
    baseline_result = measure_cpu_time(partial(solve_baseline_qcqp, kernels, y))
    task_name = f"3 kernels, n = {sample_count} (objective)"
    print_comparison(task_name, result, "the QCQP in cvxpy", baseline_result)


def compare_with_grid_search(sample_count):
    """Print the comparisons with GridSearchCV on `sample_count` samples."""
    kernels, y = make_rbf_problem(sample_count, kernel_count=2)
    kernels = kernels.astype(np.float32)
    baseline_result = measure_cpu_time(partial(run_sklearn_search, kernels[0], y), 2)
    for kernel_count in (1, 2):
        result = measure_cpu_time(partial(run_warm_start_search, kernels[:kernel_count], y), 3)
        task_name = (
            f"{len(C_VALUES)} values of C, {FOLD_COUNT} folds, M = {kernel_count}, "
            f"n = {sample_count} (ROC AUC)"
        )
        print_comparison(task_name, result, "GridSearchCV, M = 1", baseline_result)


def compare_with_toolbox(uci_directory):
    """Print the comparisons with the SimpleMKL toolbox's results recorded in `uci_directory`."""
    reference_by_dataset = load_uci_reference(uci_directory)
    for dataset_name in UCI_DATASETS:
        kernels, y = load_uci_problem(uci_directory, dataset_name)
        result = measure_cpu_time(partial(compute_mkl_objective, kernels, y, C=100, tol=1e-2), 3)
        reference = reference_by_dataset[dataset_name]
        baseline_result = reference["toolbox_cpu_s"], reference["toolbox_objective"]
        task_name = f"{dataset_name}, {len(kernels)} kernels (objective)"
        print_comparison(task_name, result, "SimpleMKL, recorded", baseline_result)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of samples")
    parser.add_argument("--uci", type=Path, help="a directory of the UCI tables and reference.csv")
    arguments = parser.parse_args()
    print("| Task (score) | Time | Score | Baseline | Time | Score | Speed-up |")
    print("|---|---|---|---|---|---|---|")
    with threadpool_limits(1):
        compare_with_qcqp(round(1000 * arguments.scale))
        compare_with_grid_search(round(4000 * arguments.scale))
        if arguments.uci:
            compare_with_toolbox(arguments.uci)


if __name__ == "__main__":
    main()
