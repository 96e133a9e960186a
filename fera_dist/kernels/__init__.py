"""Kernel functions between feature vectors. No sum depends on the tiling or on the CPU."""

from fera_dist.kernels.functions import (
    Kernel,
    KernelName,
    compute_squared_norms,
    get_base_operation,
    intersection_kernel,
)
from fera_dist.kernels.packing import BaseOperation
from fera_dist.kernels.panels import PackedRows, compute_pairwise
from fera_dist.kernels.tables import BinTables, estimate_table_bytes

__all__ = [
    "BaseOperation",
    "BinTables",
    "Kernel",
    "KernelName",
    "PackedRows",
    "compute_pairwise",
    "compute_squared_norms",
    "estimate_table_bytes",
    "get_base_operation",
    "intersection_kernel",
]
