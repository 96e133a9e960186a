"""Histogram descriptors of registered face images, as functions on arrays."""

from fera_dist.descriptors.bins import Bins
from fera_dist.descriptors.gabor import Bank
from fera_dist.descriptors.histograms import PLANES, Descriptor, compute_histograms
from fera_dist.descriptors.windows import get_window_frames

__all__ = ["PLANES", "Bank", "Bins", "Descriptor", "compute_histograms", "get_window_frames"]
