"""ROC AUC from counts of correctly ordered pairs, by group and with one group left out.

Every function takes O(n log n) time for n samples, whatever the number of groups.
"""

import numpy as np

from fera_dist.metrics.samples import GroupedSamples, divide_or_nan


def compute_auc_by_group(samples: GroupedSamples) -> np.ndarray:
    """Return the ROC AUC in each group of `samples`; NaN for a group without both classes."""
    ordered_pairs = _count_ordered_pairs(samples, samples.group_index)
    pairs, positives, negatives = _sum_counts_by_group(samples, ordered_pairs)
    return divide_or_nan(pairs, positives * negatives)


def compute_leave_one_out_auc(samples: GroupedSamples, fold_by_group: np.ndarray) -> np.ndarray:
    """Return the mean ROC AUC of the folds: first of all `samples`, then without each group.

    `fold_by_group` is (groups,). Only folds with both classes count, each with the same weight.
    """
    group_index = samples.group_index
    fold_pairs = _count_ordered_pairs(samples, fold_by_group[group_index])
    group_sums = _sum_counts_by_group(samples, fold_pairs)
    fold_sums = np.array([np.bincount(fold_by_group, sums) for sums in group_sums])
    # A pair inside one group was counted at both of its samples, but is removed only once.
    internal_pairs = _count_ordered_pairs(samples, group_index) / 2
    group_sums[0] = np.bincount(group_index, fold_pairs - internal_pairs, samples.group_count)
    pairs, positives, negatives = fold_sums[:, fold_by_group] - group_sums
    reduced_auc = divide_or_nan(pairs, positives * negatives)
    fold_auc = divide_or_nan(fold_sums[0], fold_sums[1] * fold_sums[2])

    def sum_over_folds(fold_values: np.ndarray, reduced_values: np.ndarray) -> np.ndarray:
        """Sum `fold_values`, then again with each group's fold replaced by its reduced value."""
        return fold_values.sum() + np.append(0, reduced_values - fold_values[fold_by_group])

    auc_sums = sum_over_folds(np.nan_to_num(fold_auc), np.nan_to_num(reduced_auc))
    fold_counts = sum_over_folds(1.0 * (fold_auc >= 0), 1.0 * (reduced_auc >= 0))
    return divide_or_nan(auc_sums, fold_counts)


def _count_ordered_pairs(samples: GroupedSamples, group_index: np.ndarray) -> np.ndarray:
    """Return, for each of `samples`, the weight of the correctly ordered pairs that contain it.

    A pair is a positive and a negative sample with the same `group_index`. A tie counts half.
    """
    sample_count = len(group_index)
    if not sample_count:
        return np.zeros(0)
    is_positive = samples.y_true > 0
    keys, key_index = np.unique(group_index * sample_count + samples.ranks, return_inverse=True)
    key_group = keys // sample_count

    def sum_lower_weights(weights: np.ndarray) -> np.ndarray:
        """Sum, for each sample, the `weights` of its group's lower scores and half of its ties."""
        key_weights = np.bincount(key_index, weights)
        group_weights = np.bincount(key_group, key_weights)
        group_offsets = group_weights.cumsum() - group_weights
        return (key_weights.cumsum() - key_weights / 2 - group_offsets[key_group])[key_index]

    positive_weights = samples.weights * is_positive
    lower_negatives = sum_lower_weights(samples.weights - positive_weights)
    group_positives = np.bincount(group_index, positive_weights)[group_index]
    higher_positives = group_positives - sum_lower_weights(positive_weights)
    return samples.weights * np.where(is_positive, lower_negatives, higher_positives)


def _sum_counts_by_group(samples: GroupedSamples, ordered_pairs: np.ndarray) -> np.ndarray:
    """Return (3, groups): the `ordered_pairs` of the positives, the positives, the negatives."""
    is_positive = samples.y_true > 0
    pairs = np.bincount(samples.group_index, ordered_pairs * is_positive, samples.group_count)
    return np.array([pairs, samples.sum_by_group(is_positive), samples.sum_by_group(~is_positive)])
