"""Support vector machines (SVMs) and multiple-kernel learning (MKL) on precomputed kernels.

Start at `solvers.solve`. It runs one of `level`, `simplemkl` and `qcqp` to optimize the kernel
weights, and they call `svm.SVMSolver` to solve the SVM at fixed weights.
"""

from fera_dist.learning.calibration import fit_sigmoid, fit_softmax
from fera_dist.learning.dual import Dual, Solution
from fera_dist.learning.mkl import solve_mkl
from fera_dist.learning.selection import compute_f_scores
from fera_dist.learning.solvers import SOLVERS, decision, solve
from fera_dist.learning.svm import ConvergenceError

__all__ = [
    "SOLVERS",
    "ConvergenceError",
    "Dual",
    "Solution",
    "compute_f_scores",
    "decision",
    "fit_sigmoid",
    "fit_softmax",
    "solve",
    "solve_mkl",
]
