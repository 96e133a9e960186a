"""RAVDESS and CREMA-D: videos of acted emotions, which their file names encode."""

from pathlib import Path

from fera_dist.datasets.importers.alignment import read_timestamps
from fera_dist.datasets.importers.file_index import FileIndex
from fera_dist.datasets.importers.layout import ImportedItem, Layout

# Follows the modality, which is 01 with audio and 02 without. The key is
# channel-emotion-intensity-statement-repetition-actor.
_RAVDESS_SUFFIX = r"-(0[12]-0[1-8]-0[12]-\d\d-\d\d-\d\d)\.mp4"
_RAVDESS_EMOTIONS = {
    "01": "neutral",
    "02": "calm",
    "03": "happiness",
    "04": "sadness",
    "05": "anger",
    "06": "fear",
    "07": "disgust",
    "08": "surprise",
}
_CREMA_EMOTIONS = {
    "ang": "anger",
    "dis": "disgust",
    "fea": "fear",
    "hap": "happiness",
    "neu": "neutral",
    "sad": "sadness",
}
# The key is actor_sentence_emotion_level.
_CREMA_PATTERN = rf"(\d{{4}}_[A-Z]{{3}}_(?:{'|'.join(_CREMA_EMOTIONS)})_[A-Z]{{1,2}})\.flv"


def _read_ravdess_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the RAVDESS video `key`, preferring the copy with audio."""
    video_path = index.find_file("01" + _RAVDESS_SUFFIX, key)
    if video_path is None:
        video_path = index.require_file("02" + _RAVDESS_SUFFIX, key, "video")
    _, emotion_code, *_, actor = key.split("-")
    return _create_item(video_path, actor, _RAVDESS_EMOTIONS[emotion_code])


def _read_crema_item(index: FileIndex, key: str) -> ImportedItem:
    """Return the CREMA-D video `key`."""
    video_path = index.require_file(_CREMA_PATTERN, key, "video")
    actor, _, emotion_code, _ = key.split("_")
    return _create_item(video_path, actor, _CREMA_EMOTIONS[emotion_code])


def _create_item(video_path: Path, subject: str, emotion: str) -> ImportedItem:
    """Return the item for `video_path`, validating that the video decodes."""
    read_timestamps(video_path)  # a corrupt file is skipped now, and cannot stop an experiment
    return ImportedItem(video_path, subject, emotion, is_neutral=emotion == "neutral")


RAVDESS = Layout(
    name="ravdess",
    subject_prefix="ravdess",
    item_pattern="0[12]" + _RAVDESS_SUFFIX,
    example_path="Actor_01/02-01-06-01-02-01-01.mp4",
    read_item=_read_ravdess_item,
    conventions=(
        "A video that exists with and without audio is listed once. Speech and song are included.",
    ),
)
CREMA_D = Layout(
    name="crema-d",
    subject_prefix="crema",
    item_pattern=_CREMA_PATTERN,
    example_path="VideoFlash/1001_DFA_ANG_XX.flv",
    read_item=_read_crema_item,
    conventions=("The emotion is the one that the actor intended, not the one that raters saw.",),
)
