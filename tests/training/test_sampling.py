"""The selection of training samples."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_dist.config.experiment import TrainDatasetConfig
from fera_dist.training.sampling import Quota, assign_quotas, get_candidate_frames, select_samples


def get_quota_sizes(frame_counts, budget):
    return sorted(quota.size for quota in assign_quotas(frame_counts, budget).values())


def sample_subjects(subject_labels, budget):
    """Return the sampled rows of `subject_labels`, a list of (frames, targets) arrays."""
    quotas = assign_quotas({str(i): len(labels) for i, labels in enumerate(subject_labels)}, budget)
    return np.concatenate(
        [
            labels[select_samples(np.arange(len(labels)), labels, quotas[str(i)])]
            for i, labels in enumerate(subject_labels)
        ]
    )


def test_assign_quotas_divides_whole_budget_equally():
    assert get_quota_sizes(dict.fromkeys("abc", 50), 100) == [33, 33, 34]
    assert get_quota_sizes(dict.fromkeys("abcde", 9), 3) == [0, 0, 1, 1, 1]
    assert get_quota_sizes({"a": 1, "b": 4, "c": 90, "d": 90}, 26) == [1, 4, 10, 11]
    assert get_quota_sizes({"a": 1, "b": 4}, 26) == [1, 4]
    forward = dict.fromkeys("abcde", 9)
    backward = dict.fromkeys("edcba", 9)
    assert assign_quotas(forward, 3) == assign_quotas(backward, 3)


@pytest.mark.parametrize(("subject_count", "budget"), [(102, 150), (102, 20), (3031, 6000)])
def test_select_samples_with_one_sample_a_subject_balances_classes(subject_count, budget):
    samples = sample_subjects([np.array([[0.0], [1.0]])] * subject_count, budget)
    assert len(samples) == budget
    assert samples.sum() == budget / 2


@pytest.mark.parametrize("budget", [700, 6000])
def test_select_samples_with_fewer_samples_than_emotions_balances_emotions(budget):
    samples = sample_subjects([np.eye(7)] * 1000, budget)
    assert len(samples) == budget
    assert np.ptp(samples.sum(0)) <= 1


@pytest.mark.parametrize("budget", [30, 60, 90])
@pytest.mark.parametrize(
    "combinations",
    [
        [[0], [0], [0], [1], [1], [2], [3], [4], [5]],
        [[1, np.nan], [0, np.nan], [0, np.nan], [np.nan, 1], [np.nan, 0]],
        [[1, 1], [1, 1], [1, 0], [1, 0], [0, 1]],
    ],
    ids=["intensities", "separately-coded", "no-neutral-frame"],
)
def test_select_samples_with_small_quotas_samples_every_class(combinations, budget):
    labels = np.repeat(np.array(combinations, float), 3, axis=0)
    samples = sample_subjects([labels] * 30, budget)
    for sampled_column, column in zip(samples.T, labels.T, strict=True):
        np.testing.assert_array_equal(np.unique(sampled_column), np.unique(column))


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(1, 200), st.integers(0, 60))
def test_select_samples_fills_quota_with_distinct_samples_of_every_au(seed, frame_count, quota):
    rng = np.random.default_rng(seed)
    labels = (rng.random((frame_count, 4)) < [0.01, 0.1, 0.3, 0.5]).astype(np.float32)
    labels[rng.random(labels.shape) < 0.1] = np.nan
    selected = select_samples(np.sort(rng.integers(4, size=frame_count)), labels, Quota(quota))
    assert selected.tolist() == sorted(set(selected))
    assert len(selected) == min(quota, frame_count)
    if quota >= len(np.unique(np.nan_to_num(labels, nan=-1), axis=0)):
        assert ((labels[selected] > 0).any(0) == (labels > 0).any(0)).all()


def test_select_samples_keeps_rare_positives_and_spaces_negatives_evenly():
    clip_index = np.repeat([0, 1], [900, 100])
    labels = np.zeros((1000, 1), np.float32)
    labels[950:953] = 1
    selected = select_samples(clip_index, labels, Quota(23))
    assert labels[selected].sum() == 3
    assert selected[clip_index[selected] == 0].tolist() == [*range(45, 900, 90)]


def test_select_samples_au_with_many_combinations_does_not_displace_others():
    rarest = [[1, 0, *other_labels] for other_labels in itertools.product([0, 1], repeat=4)]
    labels = np.array(
        rarest + [[0, 1, 0, 0, 0, 0]] * 20 + [[0, 0, 1, 1, 1, 1]] * 50 + [[0] * 6] * 99
    )
    selected = select_samples(np.zeros(len(labels), int), labels.astype(np.float32), Quota(8))
    assert labels[selected].any(0).all()
    assert not labels[selected].any(1).all()


@pytest.mark.parametrize(
    ("frames_setting", "expected"),
    [("spread", [1, 2, 3, 4, 5, 6, 8, 9]), ("apex", [4]), (4, [4, 8]), ("combinations", [2, 5, 6])],
)
def test_get_candidate_frames_follows_frames_setting(frames_setting, expected):
    labels = np.array([[0, 0]] * 3 + [[1, 0]] * 3 + [[1, 1]] * 2 + [[0, 0]] * 2, np.float32)
    labels[9] = 1, 0
    apex = np.array([0, 0, 0, 0, 1, 0, 0, 1, np.nan, 0])
    usable_frames = np.array([1, 2, 3, 4, 5, 6, 8, 9])
    candidates = get_candidate_frames(
        TrainDatasetConfig(manifest="m.csv", frames=frames_setting), usable_frames, labels, apex
    )
    assert candidates.tolist() == expected
