"""Folds, sampling, targets, hyperparameter search and threshold tuning, on arrays."""
