"""Identify subjects. One subject under two names could be in both the training and test folds."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from fera_dist.datasets.diagnostics import Diagnostics, quote_text
from fera_dist.datasets.items import Item


def find_linked_subjects(subjects: Sequence[str], hashes: Sequence[str]) -> list[set[str]]:
    """Return the groups of two or more subjects that are connected by identical files.

    `subjects` and `hashes` give the subject and the content hash of each item.

    >>> [sorted(group) for group in find_linked_subjects("abbcd", ["1", "1", "2", "2", "3"])]
    [['a', 'b', 'c']]
    """
    group_by_subject: dict[str, set[str]] = {}
    subject_by_hash: dict[str, str] = {}
    for subject, content_hash in zip(subjects, hashes, strict=True):
        if not subject:
            continue
        group = group_by_subject.setdefault(subject, {subject})
        linked_group = group_by_subject[subject_by_hash.setdefault(content_hash, subject)]
        if group is not linked_group:
            smaller_group, larger_group = sorted((group, linked_group), key=len)
            larger_group |= smaller_group
            group_by_subject.update(dict.fromkeys(smaller_group, larger_group))
    distinct_groups = {id(group): group for group in group_by_subject.values() if len(group) > 1}
    return sorted(distinct_groups.values(), key=min)


def normalize_subject(subject: str) -> str:
    """Return a key that ignores case, spaces, punctuation and leading zeros in `subject`."""
    key = "".join(unicodedata.normalize("NFKC", subject).casefold().split())
    key = re.sub(r"(?<!\d)[-_.]|[-_.](?!\d)", "", key)  # 1-11 is not 11-1.
    key = re.sub(r"^(\d+)[.,]0+$", r"\1", key)
    return re.sub(r"(?<!\d)0+(?=\d)", "", key)


def report_similar_subjects(items: Sequence[Item], diagnostics: Diagnostics) -> None:
    """Add an error for each subject of `items` that may be another spelling of a second one.

    Spreadsheets and typing errors cause the differences that `normalize_subject` ignores.
    """
    first_item_by_subject = {item.subject: item for item in reversed(items)}
    item_by_key: dict[str, Item] = {}
    for subject, item in first_item_by_subject.items():
        if subject is None:
            continue
        other_item = item_by_key.setdefault(normalize_subject(subject), item)
        if other_item is not item:
            diagnostics.add_error(
                f"{item.location}: the subject {quote_text(subject)} may be "
                f"{quote_text(other_item.subject or '')} ({other_item.location}); spell them alike "
                "if they are one subject; if not, rename one."
            )


def validate_subject_spellings(items: Sequence[Item]) -> None:
    """Raise InputError if `items`, from several manifests, may spell one subject in two ways."""
    diagnostics = Diagnostics()
    report_similar_subjects(items, diagnostics)
    diagnostics.raise_errors("The experiment")


def propagate_folds(items: Sequence[Item], diagnostics: Diagnostics) -> list[Item]:
    """Return `items` with each empty fold set to the subject's. Report a subject in two folds."""
    first_item_by_subject: dict[str | None, Item] = {}
    for item in items:
        if item.subject and item.fold:
            first_item = first_item_by_subject.setdefault(item.subject, item)
            if first_item.fold != item.fold:
                diagnostics.add_error(
                    f"{item.location}: the subject {quote_text(item.subject)} is in fold "
                    f"{item.fold} here and in fold {first_item.fold} at {first_item.location}; "
                    "give each subject one fold."
                )
    updated_items = []
    for item in items:
        if not item.fold and item.subject in first_item_by_subject:
            item = replace(item, fold=first_item_by_subject[item.subject].fold)
        updated_items.append(item)
    return updated_items
