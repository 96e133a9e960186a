"""Multiple-kernel problems for the tests and the benchmark of the solvers."""

import numpy as np
from scipy.spatial.distance import cdist

UCI_DATASETS = ["liver", "wpbc", "sonar", "ionosphere", "pima"]
_UCI_RBF_BANDWIDTHS = (0.5, 1, 2, 5, 7, 10, 12, 15, 17, 20)
_UCI_POLYNOMIAL_DEGREES = (1, 2, 3)


def make_rbf_problem(sample_count, kernel_count=3, seed=0):
    """Return `kernel_count` RBF kernels on `sample_count` samples, and labels in {-1, 1}.

    The two classes overlap. Each kernel has independent features, with less signal than the last.
    """
    rng = np.random.default_rng(seed)
    y = rng.choice([-1.0, 1.0], sample_count, p=[0.7, 0.3])
    kernels = []
    for index in range(kernel_count):
        features = rng.normal(size=(sample_count, 10)) + y[:, None] / (3 + index)
        kernels.append(np.exp(-cdist(features, features, "sqeuclidean") / 25))
    return np.array(kernels), y


def load_uci_problem(directory, name):
    """Return the kernels and labels for 70% of the samples of the dataset `name` in `directory`.

    As in the SimpleMKL paper, there are 13 kernels on all variables and 13 on each variable.
    """
    table = np.loadtxt(directory / f"{name}.csv", delimiter=",", skiprows=1)
    table = table[np.arange(len(table)) % 10 < 7]
    X = table[:, :-1]
    y = table[:, -1]
    X = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    kernels = []
    for features in [X, *X.T[:, :, None]]:
        squared_distances = cdist(features, features, "sqeuclidean")
        for bandwidth in _UCI_RBF_BANDWIDTHS:
            kernels.append(np.exp(-squared_distances / (2 * bandwidth**2)))
        for degree in _UCI_POLYNOMIAL_DEGREES:
            kernels.append((features @ features.T + 1) ** degree)
    return [kernel / kernel.trace() for kernel in kernels], y


def load_uci_reference(directory):
    """Return, by dataset, the certified optimum and the SimpleMKL toolbox's results at C = 100.

    They are read from reference.csv in `directory`.
    """
    rows = np.genfromtxt(directory / "reference.csv", delimiter=",", names=True, dtype=None)
    return {str(row["set"]): row for row in rows}
