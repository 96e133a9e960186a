"""The skin displacements and creases that each Action Unit produces."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fera_dist.datasets.aus import normalize_au_name
from fera_dist.datasets.synthetic.portrait import MOUTH_X, Gaussian, evaluate_gaussian
from fera_dist.errors import InputError

MAX_INTENSITY = 5


class _Displacement(NamedTuple):
    """A movement of the skin by (`dx`, `dy`), which ends in `region`."""

    region: Gaussian
    dx: float
    dy: float


class _Crease(NamedTuple):
    """A shadow in `region` of the neutral skin, with `slope` for its long axis."""

    region: Gaussian
    slope: float
    darkness: float


@dataclass(frozen=True)
class _Action:
    """An AU at `MAX_INTENSITY`, in face coordinates.

    It describes the right half of the image. The left half is its mirror image.
    """

    displacements: tuple[_Displacement, ...] = ()
    creases: tuple[_Crease, ...] = ()


_ACTIONS = {
    # inner brow raiser
    "AU01": _Action(
        displacements=(_Displacement(Gaussian(12, -15, 7, 6), dx=0, dy=-5),),
        creases=(
            _Crease(Gaussian(3, -15, 7, 0.7), slope=0, darkness=0.15),
            _Crease(Gaussian(3, -18, 7, 0.7), slope=0, darkness=0.15),
        ),
    ),
    # outer brow raiser
    "AU02": _Action(
        displacements=(_Displacement(Gaussian(31, -15, 7, 6), dx=0, dy=-5),),
        creases=(_Crease(Gaussian(27, -16, 6, 0.7), slope=0, darkness=0.2),),
    ),
    # brow lowerer
    "AU04": _Action(
        displacements=(_Displacement(Gaussian(15, -8, 11, 3.5), dx=-3, dy=3),),
        creases=(_Crease(Gaussian(4.5, -9, 0.9, 4.5), slope=-0.1, darkness=0.45),),
    ),
    # cheek raiser
    "AU06": _Action(
        displacements=(_Displacement(Gaussian(27, 12, 10, 6), dx=0.5, dy=-3.5),),
        creases=(
            _Crease(Gaussian(25, 11, 8, 1.1), slope=-0.1, darkness=0.35),
            _Crease(Gaussian(37, 3, 3, 0.8), slope=0.4, darkness=0.4),
        ),
    ),
    # lid tightener
    "AU07": _Action(
        displacements=(
            _Displacement(Gaussian(22, 3, 8, 2.2), dx=0, dy=-2.2),
            _Displacement(Gaussian(22, -2.5, 8, 2), dx=0, dy=0.8),
        ),
        creases=(_Crease(Gaussian(21, 6, 6, 0.8), slope=0, darkness=0.35),),
    ),
    # upper lip raiser
    "AU10": _Action(
        displacements=(_Displacement(Gaussian(8, 34, 7, 5), dx=0, dy=-3),),
        creases=(_Crease(Gaussian(15, 24, 1.2, 5.5), slope=0.55, darkness=0.45),),
    ),
    # lip corner puller
    "AU12": _Action(
        displacements=(_Displacement(Gaussian(23, 37, 9, 9), dx=4, dy=-6.5),),
        creases=(_Crease(Gaussian(23, 35, 1.4, 7), slope=0.45, darkness=0.35),),
    ),
    # dimpler
    "AU14": _Action(
        displacements=(_Displacement(Gaussian(21, 42, 4, 4), dx=2, dy=0),),
        creases=(_Crease(Gaussian(23, 43, 1.6, 3.2), slope=0, darkness=0.55),),
    ),
    # lip corner depressor
    "AU15": _Action(
        displacements=(_Displacement(Gaussian(19, 47, 6.5, 8), dx=0, dy=5),),
        creases=(_Crease(Gaussian(20, 48, 1.2, 4), slope=0.4, darkness=0.35),),
    ),
    # chin raiser
    "AU17": _Action(
        displacements=(_Displacement(Gaussian(0, 56, 12, 11), dx=0, dy=-2.2),),
        creases=(
            _Crease(Gaussian(5, 56, 5, 1.1), slope=0.3, darkness=0.35),
            _Crease(Gaussian(4, 65, 1.5, 1.5), slope=0, darkness=0.3),
        ),
    ),
    # lip pucker
    "AU18": _Action(
        displacements=(
            _Displacement(Gaussian(15, 42, 8, 8), dx=-6, dy=0),
            _Displacement(Gaussian(0, 37, 7, 3), dx=0, dy=-0.7),
            _Displacement(Gaussian(0, 48, 7, 3), dx=0, dy=0.8),
        ),
        creases=(
            _Crease(Gaussian(5, 39, 0.8, 3), slope=0, darkness=0.25),
            _Crease(Gaussian(6, 46, 0.8, 3), slope=0, darkness=0.25),
        ),
    ),
    # lip stretcher
    "AU20": _Action(
        displacements=(_Displacement(Gaussian(24, 44, 10, 8), dx=6, dy=1),),
        creases=(_Crease(Gaussian(27, 50, 1.2, 6), slope=-0.2, darkness=0.3),),
    ),
    # lip tightener
    "AU23": _Action(
        displacements=(
            _Displacement(Gaussian(0, 46, 11, 2.5), dx=0, dy=-1.1),
            _Displacement(Gaussian(17, 42, 5, 4), dx=-2, dy=0),
        ),
        creases=(_Crease(Gaussian(0, 48.5, 10, 0.9), slope=0, darkness=0.2),),
    ),
    # lip pressor
    "AU24": _Action(
        displacements=(
            _Displacement(Gaussian(0, 39, 14, 2.5), dx=0, dy=1.1),
            _Displacement(Gaussian(0, 45.5, 14, 2.5), dx=0, dy=-1.1),
        ),
        creases=(
            _Crease(Gaussian(0, 42, 13, 1), slope=0, darkness=0.3),
            _Crease(Gaussian(0, 35.5, 10, 1.2), slope=0, darkness=0.1),
        ),
    ),
    # lips part: the gap is rendered separately
    "AU25": _Action(),
    # jaw drop: it widens the gap only if the lips are parted too
    "AU26": _Action(
        displacements=(_Displacement(Gaussian(0, 78, 26, 17), dx=0, dy=4.5),),
        creases=(_Crease(Gaussian(30, 46, 4, 9), slope=-0.3, darkness=0.15),),
    ),
    # eye closure: the lid is rendered separately
    "AU43": _Action(),
    # blink: the lid is rendered separately, and the lower one rises to meet it
    "AU45": _Action(displacements=(_Displacement(Gaussian(22, 2, 8, 4), dx=-0.8, dy=-1.8),)),
}
AUS = tuple(_ACTIONS)


def normalize_supported_au(name: str) -> str:
    """Return `name` zero-padded, such as "AU01" for "AU1". Raise InputError if not in `AUS`."""
    au = normalize_au_name(name)
    if au not in _ACTIONS:
        raise InputError(f"Synthetic faces cannot show {name!r}; choose among {', '.join(AUS)}.")
    return au


def compute_displacement_field(au: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the (..., 2) offsets from the points `x`, `y` to the skin that `au` moves onto them.

    The offsets are per unit of intensity.
    """
    offsets = np.zeros((*x.shape, 2), np.float32)
    for side in (-1, 1):
        for region, dx, dy in _ACTIONS[au].displacements:
            weight = evaluate_gaussian(side * (x - MOUTH_X), y, region)
            offsets -= weight[..., None] * np.array([side * dx, dy], np.float32)
    return offsets / MAX_INTENSITY


def compute_shading(au: str, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the fraction of light that `au` removes at `x`, `y`, per unit of intensity."""
    shading = np.zeros(np.broadcast_shapes(x.shape, y.shape), np.float32)
    for side in (-1, 1):
        for region, slope, darkness in _ACTIONS[au].creases:
            sheared_x = side * (x - MOUTH_X)
            sheared_y = y
            if region.sigma_x > region.sigma_y:
                sheared_y = sheared_y - slope * (sheared_x - region.x)
            else:
                sheared_x = sheared_x - slope * (sheared_y - region.y)
            shading += darkness * evaluate_gaussian(sheared_x, sheared_y, region)
    return shading / MAX_INTENSITY
