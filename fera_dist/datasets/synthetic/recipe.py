"""The specification of a synthetic dataset, and of each of its clips."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np

from fera_dist.datasets.synthetic.actions import normalize_supported_au
from fera_dist.errors import InputError

# The first two emotions share no AU, so that two photos give both classes of each of their AUs.
EMOTIONS = {
    "anger": ("AU04", "AU07", "AU10", "AU23"),
    "fear": ("AU01", "AU02", "AU20", "AU25"),
    "joy": ("AU06", "AU12", "AU25"),
    "relief": ("AU18", "AU26", "AU43"),
    "sadness": ("AU01", "AU04", "AU15", "AU17"),
}


@dataclass(frozen=True)
class Recipe:
    """The specification of a synthetic dataset.

    Subject IDs are `synthetic-<prefix><number>`. Appearance depends only on the ID, so recipes
    that share an ID share a subject.

    Attributes:
        subjects: The number of subjects.
        clips: The number of clips per subject.
        frames: The number of frames per clip. With 1, photos are written instead of videos.
        aus: The AUs to show and label.
        size: The (width, height) in pixels.
        rate: The frames per second.
        bit_rate: The bits per second of the videos.
        emotions: Whether a subject's clips show anger, fear, joy, relief and sadness in turn.
        folds: The number of folds to assign the subjects to.
        prefix: The text before the number in each subject ID.
        first_subject: The number in the first subject ID.
        seed: Determines the expressions, the head motion and the sensor noise.
    """

    subjects: int = 6
    clips: int = 2
    frames: int = 50
    aus: tuple[str, ...] = ("AU01", "AU04", "AU12", "AU25")
    size: tuple[int, int] = (320, 240)
    rate: float = 25.0
    bit_rate: int | None = None
    emotions: bool = False
    folds: int | None = None
    prefix: str = ""
    first_subject: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        unique_aus = tuple(dict.fromkeys(map(normalize_supported_au, self.aus)))
        object.__setattr__(self, "aus", unique_aus)
        for name in ("subjects", "clips", "frames", "rate"):
            value = getattr(self, name)
            if not value > 0:
                raise InputError(f"A recipe has {name} = {value}; make it positive.")
        if not self.aus and not self.emotions:
            raise InputError("A recipe has nothing to show; set `aus` or `emotions`.")
        if self.folds is not None and not 2 <= self.folds <= self.subjects:
            raise InputError(
                f"Cannot make {self.folds} folds from {self.subjects} subjects; set folds"
                " between 2 and the number of subjects."
            )


@dataclass(frozen=True)
class ClipSpec:
    """One clip or photo of `recipe`. `subject_index` and `clip_index` count from 0."""

    recipe: Recipe
    subject_index: int
    clip_index: int

    @property
    def subject_id(self) -> str:
        """The subject's ID in the manifest."""
        subject_number = self.recipe.first_subject + self.subject_index
        return f"synthetic-{self.recipe.prefix}{subject_number:03d}"

    @property
    def subject_seed(self) -> int:
        """The seed of the subject's appearance."""
        return crc32(self.subject_id.encode())

    @property
    def emotion(self) -> str | None:
        """The emotion that the clip shows, or None if the recipe has no emotions."""
        if not self.recipe.emotions:
            return None
        return list(EMOTIONS)[self.clip_index % len(EMOTIONS)]

    def create_rng(self, *stream_ids: int) -> np.random.Generator:
        """Return a generator seeded by the recipe's seed, the subject and `stream_ids`."""
        return np.random.default_rng([self.recipe.seed, self.subject_seed, *stream_ids])
