"""The call to the conic solver Clarabel, which the level and QCQP solvers share."""

from typing import Any

import cvxpy as cp

from fera_dist.learning.svm import ConvergenceError


def solve_conic(problem: cp.Problem, **options: Any) -> Any:
    """Solve `problem` on one thread with the Clarabel `options`, and return cvxpy's solution.

    The result has `primal_vars` and `dual_vars`, keyed by variable and constraint id. An inaccurate
    solution is accepted without cvxpy's warning, because the caller proves the duality gap itself.
    """
    options["max_threads"] = 1
    data, chain, inverse_data = problem.get_problem_data(cp.CLARABEL, solver_opts=options)
    raw_solution = chain.solve_via_data(problem, data, solver_opts=options)
    solution = chain.invert(raw_solution, inverse_data)
    if solution.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
        raise ConvergenceError(
            f"Clarabel ended with status {solution.status!r}; scale the kernels to values near 1, "
            "lower C or choose another solver."
        )
    return solution
