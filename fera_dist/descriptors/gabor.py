"""The Gabor filter bank (Senechal et al. 2012, equation 1) and its separable filter taps.

The envelope is isotropic, so every filter is a row pass followed by a column pass, and the
orientations ``phi`` and ``pi - phi`` share both passes. `filtering` runs those passes.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil, pi
from typing import NamedTuple

import numpy as np

from fera_dist._jit.vectors import allocate_aligned
from fera_dist.errors import InputError

LANES = 16  # float32 pixels per vector
MAX_RADIUS = 256
MAX_FILTERS = 128


@dataclass(frozen=True)
class Bank:
    """A bank of Gabor filters, whose envelopes have a deviation of ``sigma / frequency`` pixels.

    Filter ``orientations * f + u`` has the wave number ``frequencies[f]``, in radians per pixel,
    and the direction ``u * pi / orientations``, measured from the x axis towards the y axis.
    """

    frequencies: tuple[float, ...] = (pi / 2, pi / 4, pi / 8)
    orientations: int = 6
    sigma: float = pi

    def __post_init__(self) -> None:
        if not 0 < len(self.frequencies) * self.orientations <= MAX_FILTERS:
            raise InputError(
                f"A bank of {len(self.frequencies)} frequencies and {self.orientations} "
                f"orientations is out of range; use 1 to {MAX_FILTERS} filters in total."
            )
        for frequency in self.frequencies:
            if not (0 < frequency <= pi and 0 < 3 * self.sigma / frequency <= MAX_RADIUS):
                raise InputError(
                    f"Gabor frequency {frequency} with sigma {self.sigma} is out of range; keep "
                    f"the frequency in (0, pi] and 3 * sigma / frequency in (0, {MAX_RADIUS}]."
                )

    def __len__(self) -> int:
        return len(self.frequencies) * self.orientations


class FilterPlan(NamedTuple):
    """One frequency's taps and scratch buffers. With no orientations it is the identity filter.

    Taps run from the centre outwards, for the angles ``u * pi / orientations`` below ``pi / 2``.
    The fields are flat because compiled loops read them.
    """

    orientations: int
    envelope: np.ndarray  # (taps,) Gaussian
    row_taps: np.ndarray  # (angles, taps, 2): cosine and sine
    column_taps: np.ndarray  # (angles, taps, 2); angle 0 holds the taps of pi / 2
    dc_weight: np.float32  # the multiple of the envelope that cancels the mean response
    source_rows: np.ndarray  # the image row of each row of the reflection-padded image
    source_columns: np.ndarray  # likewise for columns
    padded_image: np.ndarray  # scratch: (height, padded width)
    strip: np.ndarray  # scratch: (padded height, 1 + 2 * angles, LANES) row-pass results


def plan_filters(bank: Bank | None, height: int, width: int) -> list[FilterPlan]:
    """Return a plan for each frequency of `bank`, for images of `height` x `width` pixels.

    If `bank` is None, the only plan is the identity. Each call allocates new scratch buffers.
    """
    if bank is None:
        return [_plan_frequency(0, pi, 0.0, height, width)]
    return [
        _plan_frequency(bank.orientations, frequency, bank.sigma, height, width)
        for frequency in bank.frequencies
    ]


def _plan_frequency(
    orientations: int, frequency: float, sigma: float, height: int, width: int
) -> FilterPlan:
    """Return the plan of one `frequency` for images of `height` x `width` pixels."""
    envelope, row_taps, column_taps, dc_weight = _compute_taps(orientations, frequency, sigma)
    radius = len(envelope) - 1
    source_rows = _compute_reflected_indices(height, radius, radius)
    source_columns = _compute_reflected_indices(width, radius, radius + -width % LANES)
    return FilterPlan(
        orientations=orientations,
        envelope=envelope,
        row_taps=row_taps,
        column_taps=column_taps,
        dc_weight=dc_weight,
        source_rows=source_rows,
        source_columns=source_columns,
        padded_image=allocate_aligned((height, len(source_columns)), np.float32),
        strip=allocate_aligned((len(source_rows), 1 + 2 * len(row_taps), LANES), np.float32),
    )


@lru_cache(maxsize=64)
def _compute_taps(
    orientations: int, frequency: float, sigma: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.float32]:
    """Return the `envelope`, `row_taps`, `column_taps` and `dc_weight` of a `FilterPlan`."""
    radius = ceil(3 * sigma / frequency - 1e-9)
    distances = np.arange(radius + 1)
    if orientations:
        envelope = frequency / sigma * np.exp(-((frequency * distances / sigma) ** 2) / 2)
    else:
        envelope = np.ones(1)
    envelope[0] /= 2  # the symmetric loops add the centre pixel to itself

    def modulate_envelope(direction_components: np.ndarray) -> np.ndarray:
        phases = frequency * direction_components[:, None] * distances
        taps = np.stack([envelope * np.cos(phases), envelope * np.sin(phases)], -1)
        return taps.astype(np.float32)

    # The row pass processes three angles at a time.
    angles = np.arange(3 * ceil(orientations / 6)) * pi / max(orientations, 1)
    row_taps = modulate_envelope(np.cos(angles))
    column_taps = modulate_envelope(np.where(angles == 0, 1.0, np.sin(angles)))
    dc_weight = np.float32(np.exp(-(sigma**2) / 2))
    return envelope.astype(np.float32), row_taps, column_taps, dc_weight


@lru_cache(maxsize=128)
def _compute_reflected_indices(size: int, pad_before: int, pad_after: int) -> np.ndarray:
    """Return ``range(size)`` extended by reflection by `pad_before` and `pad_after` indices."""
    return np.pad(np.arange(size), (pad_before, pad_after), "reflect")
