"""Sample the intensity of each AU in each frame of a synthetic clip."""

import numpy as np

from fera_dist.datasets.synthetic.recipe import EMOTIONS, ClipSpec

# Independent random streams of a subject. Stream 2 seeds the rendering.
_TIMELINE_STREAM = 0
_PHOTO_STREAM = 1
_SECONDS_PER_EVENT = 3


def sample_timeline(clip: ClipSpec) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the integer intensities (frames,) of each rendered AU, and the speech mask of `clip`.

    Every video starts neutral. Each AU that none of the subject's emotions uses occurs
    independently, at least once per video. The last eighth is speech, in which AU25 oscillates.
    """
    recipe = clip.recipe
    rng = clip.create_rng(_TIMELINE_STREAM, clip.clip_index)
    frame_count = recipe.frames
    subject_emotions = list(EMOTIONS)[: recipe.clips] if recipe.emotions else []
    emotion_aus = {au for emotion in subject_emotions for au in EMOTIONS[emotion]}
    expression_start = min(max(frame_count // 10, 1), frame_count - 1)
    speech_start = frame_count - frame_count // 8

    intensities = {au: np.zeros(frame_count, int) for au in recipe.aus}
    for au in recipe.aus:
        if au in emotion_aus:
            continue
        if frame_count == 1:
            intensities[au][0] = _is_present_in_photo(clip, au) * rng.integers(2, 6)
        else:
            intensities[au][expression_start:speech_start] = _sample_events(
                au, speech_start - expression_start, recipe.rate, rng
            )
    if clip.emotion:
        for au in EMOTIONS[clip.emotion]:
            peak = int(rng.integers(3, 6))
            event = _build_event(frame_count - expression_start, peak, 0.2 * recipe.rate)
            intensities[au] = np.r_[np.zeros(expression_start, int), event]

    is_speech = np.arange(frame_count) >= speech_start
    syllable_phase = np.pi * 4 * is_speech.cumsum() / recipe.rate
    speech_intensities = np.rint(3 * np.sin(syllable_phase) ** 2).astype(int)
    intensities["AU25"] = np.maximum(intensities.get("AU25", 0), speech_intensities)
    return intensities, is_speech


def _is_present_in_photo(clip: ClipSpec, au: str) -> bool:
    """Return whether the photo `clip` shows `au`.

    A subject's first photo does not, and half of the others do. For a single photo it is random.
    """
    rng = clip.create_rng(_PHOTO_STREAM, int(au.removeprefix("AU")))
    other_photo_count = clip.recipe.clips - 1
    if other_photo_count == 0:
        return bool(rng.integers(2))
    if clip.clip_index == 0:
        return False
    return bool(rng.permutation(other_photo_count)[clip.clip_index - 1] % 2 == 0)


def _sample_events(
    au: str, frame_count: int, frame_rate: float, rng: np.random.Generator
) -> np.ndarray:
    """Return intensities (frame_count,) of `au`, with one event about every three seconds."""
    intensities = np.zeros(frame_count, int)
    event_count = int(np.clip(round(frame_count / frame_rate / _SECONDS_PER_EVENT), 1, frame_count))
    for segment in np.array_split(intensities, event_count):
        duration_frames = len(segment) * rng.uniform(0.3, 0.55)
        peak = int(rng.integers(2, 6))
        onset_seconds = 0.12
        if au == "AU45":  # a blink is brief and complete
            duration_frames = min(duration_frames, 0.3 * frame_rate)
            peak = 5
            onset_seconds = 0.06
        length = max(round(duration_frames), 1)
        start = rng.integers(len(segment) - length + 1)
        segment[start : start + length] = _build_event(length, peak, onset_seconds * frame_rate)
    return intensities


def _build_event(frame_count: int, peak: int, onset_frames: float) -> np.ndarray:
    """Return intensities (frame_count,) that rise to `peak`, stay there and fall.

    The rise and the fall each take `onset_frames`, or a quarter of `frame_count` if that is less.
    """
    frames = np.arange(frame_count)
    distance_to_edge = np.minimum(frames, frames[::-1]) + 1
    ramp_frames = min(onset_frames, frame_count / 4)
    return np.ceil(peak * np.minimum(distance_to_edge / ramp_frames, 1)).astype(int)
