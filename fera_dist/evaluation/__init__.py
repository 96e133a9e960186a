"""Metric tables, confidence intervals and paired comparisons."""
