"""Render the frames of a synthetic subject: a moving head over a static background."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from fera_dist.datasets.synthetic.actions import (
    MAX_INTENSITY,
    compute_displacement_field,
    compute_shading,
    normalize_supported_au,
)
from fera_dist.datasets.synthetic.portrait import (
    HALF_HEIGHT,
    HALF_WIDTH,
    build_neutral_textures,
    create_face_grid,
)
from fera_dist.datasets.synthetic.subjects import SyntheticSubject
from fera_dist.datasets.synthetic.warping import HEAD_BOX, MAX_NOISE, warp_head
from fera_dist.errors import InputError

# In face coordinates, the frame's shorter side spans _VIEW_SIZE, centred on y = _VIEW_CENTRE_Y.
_VIEW_SIZE = 230
_VIEW_CENTRE_Y = 15
# The rows and columns of `create_face_grid(1)` that AUs change.
_FACE_ROWS = slice(HALF_HEIGHT - 40, HALF_HEIGHT + 120)
_FACE_COLUMNS = slice(HALF_WIDTH - 64, HALF_WIDTH + 64)
# The head's x shift, y shift, roll and zoom are each a sum of three sine waves of this amplitude.
_MOTION_AMPLITUDES = (1.2, 0.8, 0.02, 0.008)


def render_frames(
    subject: SyntheticSubject,
    intensities: Mapping[str, np.ndarray],
    size: tuple[int, int] = (320, 240),
    seed: int = 0,
    rate: float = 25.0,
) -> Iterator[np.ndarray]:
    """Return an iterator of RGB frames of `subject`, each (height, width, 3) uint8.

    Args:
        subject: The subject to render.
        intensities: One value from 0 to 5 per frame, for each AU.
        size: The (width, height). The eyes are about a fifth of the shorter side apart.
        seed: Determines the sensor noise and the head motion.
        rate: The frames per second. Frame i shows the head's pose at i / `rate` seconds.

    >>> frames = render_frames(SyntheticSubject(1), {"AU12": np.array([0, 2, 5])}, size=(160, 120))
    >>> [frame.shape for frame in frames]
    [(120, 160, 3), (120, 160, 3), (120, 160, 3)]
    """
    intensities_by_au = {
        normalize_supported_au(au): np.asarray(values, np.float32)
        for au, values in intensities.items()
    }
    _validate_intensities(intensities_by_au)
    if min(size) < 1 or not rate > 0:
        raise InputError(f"Cannot render size {size} at rate {rate}; both must be positive.")
    return _iter_frames(subject, intensities_by_au, size, seed, rate)


def _validate_intensities(intensities: dict[str, np.ndarray]) -> None:
    """Raise InputError unless `intensities` holds vectors of one length, with values in range."""
    shapes = sorted({values.shape for values in intensities.values()})
    if len(shapes) != 1 or len(shapes[0]) != 1:
        raise InputError(
            f"Intensities have the shapes {shapes}; give at least one AU, and one value per frame "
            "for each."
        )
    for au, values in intensities.items():
        if not ((values >= 0) & (values <= MAX_INTENSITY)).all():
            raise InputError(
                f"{au} ranges from {values.min()} to {values.max()}; keep it within 0 to "
                f"{MAX_INTENSITY}."
            )


@lru_cache(maxsize=2)  # a dataset renders one subject's clips consecutively
def _build_appearance(subject: SyntheticSubject) -> tuple[np.ndarray, np.ndarray]:
    """Return the portrait points of `subject` on `create_face_grid(1)`, and its texture."""
    return subject.map_to_portrait(*create_face_grid(1)), subject.build_texture()


def _iter_frames(
    subject: SyntheticSubject,
    intensities: dict[str, np.ndarray],
    size: tuple[int, int],
    seed: int,
    frame_rate: float,
) -> Iterator[np.ndarray]:
    """Yield the frames of `render_frames`, whose arguments have been validated."""
    width, height = size
    units_per_pixel = _VIEW_SIZE / min(size)
    pixel_x = (np.arange(width) - (width - 1) / 2) * units_per_pixel
    pixel_y = (np.arange(height) - (height - 1) / 2) * units_per_pixel + _VIEW_CENTRE_Y
    axes = (pixel_x, pixel_y)
    left, right = np.searchsorted(pixel_x, HEAD_BOX[::2])
    top, bottom = np.searchsorted(pixel_y, HEAD_BOX[1::2])

    grid_x, grid_y = create_face_grid(1)
    neutral_points, face_texture = _build_appearance(subject)
    _, teeth_texture = build_neutral_textures()
    face_region = (_FACE_ROWS, _FACE_COLUMNS)
    face_points = neutral_points[face_region]
    displacement_by_au = {
        au: compute_displacement_field(au, face_points[..., 0], face_points[..., 1])
        for au in intensities
    }
    shading_by_au = {
        au: compute_shading(au, grid_x[:, _FACE_COLUMNS], grid_y[_FACE_ROWS])[..., None]
        for au in intensities
    }
    portrait_points = neutral_points.copy()
    shading = np.zeros((grid_y.size, grid_x.size, 1), np.float32)
    tables = (portrait_points, shading, face_texture, teeth_texture)

    # The background is rendered once. Each frame then replaces only the head.
    canvas = np.empty((height, width, 3), np.uint8)
    warp_head(canvas, (0, 0, width, height), axes, tables, np.zeros(6))

    rng = np.random.default_rng([seed, subject.seed])
    motion_frequencies = rng.uniform(0.1, 0.6, (4, 3))
    motion_phases = rng.uniform(0, 2 * np.pi, (4, 3))
    pixel_count = width * height
    noise = _sample_noise(rng, 2 * pixel_count)

    for frame, values in enumerate(zip(*intensities.values(), strict=True)):
        active = {au: value for au, value in zip(intensities, values, strict=True) if value}
        displacement = sum(value * displacement_by_au[au] for au, value in active.items())
        portrait_points[face_region] = face_points + displacement
        shading[face_region] = sum(value * shading_by_au[au] for au, value in active.items())
        angles = 2 * np.pi * motion_frequencies * frame / frame_rate + motion_phases
        head_pose = np.sin(angles).sum(axis=1) * _MOTION_AMPLITUDES
        state = np.array([*head_pose, _compute_lip_gap(active), _compute_eye_closure(active)])
        warp_head(canvas, (left, top, right, bottom), axes, tables, state)
        noise_start = 3 * rng.integers(pixel_count)
        yield canvas + noise[noise_start : noise_start + canvas.size].reshape(canvas.shape)


def _sample_noise(rng: np.random.Generator, pixel_count: int) -> np.ndarray:
    """Return grey noise for `pixel_count` RGB pixels, as flat uint8 in two's complement."""
    noise = np.clip(np.rint(rng.normal(0, 1.5, pixel_count)), -MAX_NOISE, MAX_NOISE)
    return noise.astype(np.int8).view(np.uint8).repeat(3)


def _compute_lip_gap(intensities: Mapping[str, float]) -> float:
    """Return the distance between the lips at `intensities`. AU26 counts only with AU25."""
    au25_intensity = intensities.get("AU25", 0)
    au26_intensity = intensities.get("AU26", 0)
    return 1.2 * au25_intensity + min(au25_intensity, 1) * (1 + 1.2 * au26_intensity)


def _compute_eye_closure(intensities: Mapping[str, float]) -> float:
    """Return the fraction of the eye that the lid covers at `intensities`."""
    return min(max(intensities.get("AU43", 0), intensities.get("AU45", 0)) / 4, 1)
