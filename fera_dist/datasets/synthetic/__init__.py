"""Synthetic subjects with known Action Units, for the demo, tests and benchmarks.

All subjects are warps of one portrait, so a detector trained on them does not apply to real faces.
"""

from fera_dist.datasets.synthetic.actions import AUS
from fera_dist.datasets.synthetic.generation import generate
from fera_dist.datasets.synthetic.recipe import EMOTIONS, Recipe
from fera_dist.datasets.synthetic.rendering import render_frames
from fera_dist.datasets.synthetic.subjects import SyntheticSubject

__all__ = ["AUS", "EMOTIONS", "Recipe", "SyntheticSubject", "generate", "render_frames"]
