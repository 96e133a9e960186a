"""A fitted multiple-kernel SVM, and its serialization as arrays and JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fera_dist.features import Settings
from fera_dist.kernels import Kernel


@dataclass(frozen=True, eq=False)
class KernelTerm:
    """One feature's term of a score: `gain * kernel(x[columns], samples[:, columns]) @ coef`.

    Attributes:
        kernel: The kernel function.
        gain: The kernel's weight divided by its scale.
        columns: The mask of the selected feature columns, or None for all.
    """

    kernel: Kernel
    gain: float
    columns: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class KernelSVM:
    """An SVM whose score is `intercept` plus the sum of `terms`, one for each feature.

    `coef` has one coefficient for each training sample of the experiment.
    """

    coef: np.ndarray
    intercept: float
    terms: tuple[KernelTerm, ...]


class SVMMetadata(Settings):
    """The stored fields of a `KernelSVM` that are not arrays."""

    intercept: float
    kernels: tuple[Kernel, ...]
    gains: tuple[float, ...]


def serialize_svms(svms: Sequence[KernelSVM]) -> tuple[dict[str, np.ndarray], list[SVMMetadata]]:
    """Return the arrays of `svms` under their stored names, and the metadata of each SVM."""
    arrays = {"coef": np.stack([svm.coef for svm in svms])}
    svm_metadata = []
    for svm_index, svm in enumerate(svms):
        kernels = tuple(term.kernel for term in svm.terms)
        gains = tuple(term.gain for term in svm.terms)
        svm_metadata.append(SVMMetadata(intercept=svm.intercept, kernels=kernels, gains=gains))
        for feature_index, term in enumerate(svm.terms):
            if term.columns is not None:
                arrays[f"columns.{svm_index}.{feature_index}"] = term.columns
    return arrays, svm_metadata


def deserialize_svms(
    arrays: Mapping[str, np.ndarray], svm_metadata: Sequence[SVMMetadata]
) -> list[KernelSVM]:
    """Return the SVMs for which `serialize_svms` returned `arrays` and `svm_metadata`."""
    svms = []
    for svm_index, (coef, metadata) in enumerate(zip(arrays["coef"], svm_metadata, strict=True)):
        kernels_and_gains = zip(metadata.kernels, metadata.gains, strict=True)
        terms = tuple(
            KernelTerm(kernel, gain, arrays.get(f"columns.{svm_index}.{feature_index}"))
            for feature_index, (kernel, gain) in enumerate(kernels_and_gains)
        )
        svms.append(KernelSVM(coef, metadata.intercept, terms))
    return svms
