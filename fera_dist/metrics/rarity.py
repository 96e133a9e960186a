"""The rule for a target that is too rare to train on or to evaluate reliably."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from fera_dist.messages import format_count

MIN_CLASS_SAMPLES = 20
MIN_CLASS_SUBJECTS = 6
# A class that this fraction of the subjects have is not rare, however small the dataset.
COMMON_SUBJECT_FRACTION = 0.75


@dataclass
class ClassCounts:
    """The positive and the negative samples of one target, by subject."""

    positives: Counter[Hashable] = field(default_factory=Counter)
    negatives: Counter[Hashable] = field(default_factory=Counter)

    def add_labels(self, subject: Hashable, labels: np.ndarray) -> None:
        """Count `labels` for `subject`. A label above 0 is positive, and NaN is not coded."""
        for counter, mask in ((self.positives, labels > 0), (self.negatives, labels <= 0)):
            if count := int(np.count_nonzero(mask)):
                counter[subject] += count

    def describe_rarity(self, unit: str) -> str | None:
        """Return the counts of the class that is too rare, or None. `unit` names one sample.

        >>> counts = ClassCounts(Counter(a=3), Counter(a=90, b=90))
        >>> counts.describe_rarity("frame")
        '3 positive frames in 1 of 2 subjects'
        """
        subject_count = len(self.positives.keys() | self.negatives.keys())
        if not subject_count:
            return None
        min_subjects = min(MIN_CLASS_SUBJECTS, COMMON_SUBJECT_FRACTION * subject_count)
        classes = {"positive": self.positives, "negative": self.negatives}
        for name, counter in sorted(classes.items(), key=lambda pair: pair[1].total()):
            if counter.total() < MIN_CLASS_SAMPLES or len(counter) < min_subjects:
                samples = format_count(counter.total(), f"{name} {unit}")
                return f"{samples} in {len(counter):,} of {format_count(subject_count, 'subject')}"
        return None


def format_rarity_note(description_by_target: dict[str, str], dataset: str) -> str:
    """Return the note that lists the rare targets of `dataset`, each with its description."""
    targets = "; ".join(f"{target} ({text})" for target, text in description_by_target.items())
    return (
        f"Too rare to trust in {dataset}: {targets}. Each class needs {MIN_CLASS_SAMPLES} samples, "
        f"from {MIN_CLASS_SUBJECTS} subjects or {COMMON_SUBJECT_FRACTION:.0%} of them; add data, "
        "or leave these out of targets."
    )
