"""Derive any number of subjects from one portrait, by varying its shape, colour and lighting."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from fera_dist.datasets.synthetic.portrait import (
    Gaussian,
    build_neutral_textures,
    create_face_grid,
    evaluate_gaussian,
)

# Regions on the right half whose position differs between subjects, with their maximum (dx, dy).
_SHAPE_VARIATIONS = (
    (Gaussian(22, 0, 12, 10), (2.5, 1.5)),  # eyes
    (Gaussian(24, -13, 14, 5), (1.5, 2.0)),  # brows
    (Gaussian(9, 26, 7, 9), (2.5, 2.0)),  # nose
    (Gaussian(16, 44, 13, 11), (3.0, 2.5)),  # mouth
    (Gaussian(42, 22, 12, 20), (4.0, 0.0)),  # cheeks
    (Gaussian(32, 60, 14, 14), (5.0, 3.0)),  # jaw
    (Gaussian(0, 76, 18, 12), (0.0, 2.5)),  # chin
    (Gaussian(25, -35, 28, 14), (4.0, 5.0)),  # hairline
    (Gaussian(62, -5, 14, 30), (7.0, 5.0)),  # hair
)
_SKIN_REGION = Gaussian(0, 30, 30, 36)
_HAIR_REGION = Gaussian(0, -35, 45, 32)
_BROW_REGION = Gaussian(25, -11.5, 9, 1.5)
# The cell size in texture samples, and the amplitude, of each layer of skin noise.
_NOISE_LAYERS = ((3, 0.035), (16, 0.04))


@dataclass(frozen=True)
class SyntheticSubject:
    """A synthetic subject, whose appearance depends only on `seed`."""

    seed: int

    def map_to_portrait(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the (..., 2) portrait points that this subject shows at the points `x`, `y`."""
        rng = np.random.default_rng([self.seed, 0])
        scale_x, scale_y = rng.uniform(0.92, 1.08, 2)
        x, y = np.broadcast_arrays(x * scale_x, y * scale_y)
        points = np.stack([x, y], axis=-1).astype(np.float32)
        for region, max_shift in _SHAPE_VARIATIONS:
            symmetric_shift = rng.uniform(-1, 1, 2)
            for side in (-1, 1):
                dx, dy = (symmetric_shift + rng.uniform(-0.2, 0.2, 2)) * max_shift
                weight = evaluate_gaussian(side * x, y, region)
                points += weight[..., None] * np.array([side * dx, dy], np.float32)
        return points

    def build_texture(self) -> np.ndarray:
        """Return the neutral face in this subject's colours and lighting, as RGB float32."""
        rng = np.random.default_rng([self.seed, 1])
        face_texture, _ = build_neutral_textures()
        x, y = create_face_grid()
        skin_weight = np.minimum(2.2 * evaluate_gaussian(x, y, _SKIN_REGION) ** 1.5, 1)
        hair_weight = np.minimum(2 * evaluate_gaussian(x, y, _HAIR_REGION), 1) * (1 - skin_weight)

        skin_gain = rng.uniform(0.55, 1) ** np.array([0.8, 1, 1.1]) * rng.uniform(0.98, 1.02, 3)
        hair_gain = rng.uniform(0.4, 1.25) * rng.uniform(0.92, 1.2) ** np.array([1, 0, -1])
        gain_difference = (hair_gain - skin_gain).astype(np.float32)
        colour_gain = skin_gain.astype(np.float32) + hair_weight[..., None] * gain_difference

        brightness = 1 + rng.uniform(-0.25, 0.15) * np.tanh(x / 40)
        brightness = brightness + rng.uniform(-0.12, 0.12) * np.tanh((y - 25) / 50)
        for cell_size, amplitude in _NOISE_LAYERS:
            cells = rng.standard_normal((y.size // cell_size, x.size // cell_size), np.float32)
            noise_image = Image.fromarray(cells).resize((x.size, y.size), Image.Resampling.BICUBIC)
            noise = rng.uniform(0.3, 1) * amplitude * skin_weight * np.asarray(noise_image)
            brightness = brightness * (1 + noise)
        brow_weight = evaluate_gaussian(np.abs(x), y + 0.03 * x, _BROW_REGION)
        brightness = brightness * (1 - rng.uniform(0, 0.45) * brow_weight)
        return face_texture * colour_gain * brightness[..., None].astype(np.float32)
