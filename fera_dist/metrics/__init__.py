"""Metrics of the agreement between labels and predictions.

A label above zero is positive. Samples whose label is NaN (not coded) are ignored, and a NaN
prediction for a coded sample is an error. A sample with weight w counts w times. An undefined
metric is NaN.
"""

from fera_dist.metrics.array_metrics import (
    compute_confusion_matrix,
    compute_icc,
    compute_roc_auc,
    find_best_threshold,
)

__all__ = ["compute_confusion_matrix", "compute_icc", "compute_roc_auc", "find_best_threshold"]
