"""The feature kinds, their registry, and feature extraction from batches of tracked faces."""

from fera_dist.features.appearance import Appearance
from fera_dist.features.extraction import extract_features, get_halo_frames
from fera_dist.features.feature import Feature, Settings, Transform
from fera_dist.features.histogram import Histogram
from fera_dist.features.kinds import (
    KINDS,
    find_feature_class,
    get_default_features,
    get_feature_names,
    make_feature,
)
from fera_dist.features.own import PrecomputedFeature

__all__ = [
    "KINDS",
    "Appearance",
    "Feature",
    "Histogram",
    "PrecomputedFeature",
    "Settings",
    "Transform",
    "extract_features",
    "find_feature_class",
    "get_default_features",
    "get_feature_names",
    "get_halo_frames",
    "make_feature",
]
