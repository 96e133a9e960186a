"""The assignment of subjects to outer and inner folds."""

from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.datasets import Item
from fera_dist.errors import InputError
from fera_dist.training.folds import FINAL_FOLD, plan_folds


def make_items(subjects, folds=None):
    """Return an item for each of `subjects`, named after its subject and its index."""
    items = []
    for index, subject in enumerate(subjects):
        name = f"{subject}{index}"
        fold = folds[index] if folds else None
        items.append(Item(name, Path(name), str(subject), fold=fold, location=f"line {index}"))
    return items


def make_folds(items_by_dataset, identical_items=(), only_train=(), **experiment_settings):
    """Return the planned folds. `identical_items` names the items that have the same content."""
    train = {
        name: {"manifest": "m.csv", "only_train": name in only_train} for name in items_by_dataset
    }
    content_hashes = {
        item: "identical" if item.name in identical_items else item.name
        for items in items_by_dataset.values()
        for item in items
    }
    experiment = ExperimentConfig(train=train, **experiment_settings)
    return plan_folds(experiment, items_by_dataset, content_hashes)


def get_held_out_subjects(folds):
    """Return the sorted, concatenated subjects of each outer fold, by its name."""
    return {fold.name: "".join(sorted(fold.held_out)) for fold in folds[:-1]}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(6, 30), st.sampled_from(["subject", 2, 3, 5]), st.integers(2, 4), st.randoms())
def test_plan_folds_any_labels_and_order_give_same_partition(subject_count, outer, inner, rng):
    items = make_items([f"s{index}x" for index in range(subject_count)] * 2)
    subjects = {item.subject for item in items}
    folds = make_folds({"a": items}, folds=outer, inner_folds=inner)
    assert sorted(subject for fold in folds for subject in fold.held_out) == sorted(subjects)
    assert folds[-1].name == FINAL_FOLD
    assert len(folds) - 1 == (subject_count if outer == "subject" else outer)
    sizes = [len(fold.held_out) for fold in folds[:-1]]
    assert max(sizes) - min(sizes) <= 1
    for fold in folds:
        for groups in (fold.inner_folds, fold.selection_folds):
            inner_subjects = [subject for group in groups for subject in group]
            assert sorted(inner_subjects) == sorted(subjects - fold.held_out)
    labelled_items = [
        replace(item, emotion=rng.choice("xy"), aus=(("AU12", rng.randrange(2)),))
        for item in rng.sample(items, len(items))
    ]
    assert make_folds({"a": labelled_items}, folds=outer, inner_folds=inner) == folds


@pytest.mark.parametrize(("subject_count", "fold_count"), [(10, 10), (11, 5)])
def test_plan_folds_default_fold_count_depends_on_subject_count(subject_count, fold_count):
    folds = make_folds({"a": make_items(range(subject_count))})
    assert len(get_held_out_subjects(folds)) == fold_count


def test_plan_folds_dataset_without_folds_is_spread_over_manifest_folds():
    folds = make_folds({"standard": make_items("abcd", "1122"), "custom": make_items("awxyz")})
    held_out = get_held_out_subjects(folds)
    assert [subjects[:2] for subjects in held_out.values()] == ["ab", "cd"]
    assert sorted(held_out["1"][2:] + held_out["2"][2:]) == list("wxyz")
    assert len(held_out["1"]) == len(held_out["2"])


def test_plan_folds_item_without_fold_raises():
    with pytest.raises(InputError, match="line 3 has no fold"):
        make_folds({"a": make_items("abcd", ["1", "2", "3", None])})


def test_plan_folds_subject_in_two_folds_raises():
    with pytest.raises(InputError, match="are one subject; put them in one fold"):
        make_folds({"one": make_items("abcd", "1122"), "two": make_items("xa", "12")})


def test_plan_folds_file_shared_with_only_train_dataset_is_held_out_in_both():
    datasets = {"main": make_items("abc"), "extra": make_items("xy")}
    folds = make_folds(datasets, identical_items=["a0", "y1"], only_train=["extra"])
    assert get_held_out_subjects(folds) == {"a": "ay", "b": "b", "c": "c"}
    assert not any("x" in group for fold in folds for group in fold.inner_folds)
    assert frozenset("ay") in folds[-1].inner_folds
