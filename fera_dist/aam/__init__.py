"""2.5D Active Appearance Models of the mouth and the eyes (Senechal et al. 2012, section III-B)."""

from fera_dist.aam.drawing import draw_fit
from fera_dist.aam.fitting import AAMFitResult, search, start_fit
from fera_dist.aam.model import AppearanceModel
from fera_dist.aam.points import FacePart, part_points
from fera_dist.aam.training import build_model

__all__ = [
    "AAMFitResult",
    "AppearanceModel",
    "FacePart",
    "build_model",
    "draw_fit",
    "part_points",
    "search",
    "start_fit",
]
