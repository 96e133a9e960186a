"""Histogram features: `lbp`, `lgbp`, `lbp-top`, `lgbp-top`, `grey` and `gabor`."""

import zlib
from math import prod
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fera_dist.descriptors import Bank, Bins, Descriptor, compute_histograms, get_window_frames
from fera_dist.features.feature import Feature, Settings
from fera_dist.geometry import warp_grey
from fera_dist.kernels import KernelName
from fera_dist.tracks.face_batch import FaceBatch

_DEFAULT_BANK = Bank()


class Misalignment(Settings):
    """Simulated registration errors (Almaev and Valstar 2013, section V).

    Every frame of a window except the first is transformed independently, about the image centre,
    by normal draws with these standard deviations. A static descriptor stands for the window's
    middle frame, so its only frame is transformed.
    """

    rotation: float = Field(default=0, ge=0, le=90)  # degrees
    shift: float = Field(default=0, ge=0, le=64)  # registered pixels, along each axis
    zoom: float = Field(default=0, ge=0, le=0.5)  # of the logarithm of the scale
    seed: int = Field(default=0, ge=0)

    @property
    def is_enabled(self) -> bool:
        """Whether any standard deviation is above zero."""
        return bool(self.rotation or self.shift or self.zoom)

    def perturb_frames(self, frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the (n, height, width) `frames`, each warped by a similarity drawn from `rng`."""
        _, height, width = frames.shape
        centre = (np.array([width, height]) - 1) / 2
        warped_frames = []
        for frame in frames:
            draws = rng.normal(size=4)
            angle = np.radians(self.rotation * draws[0])
            scale = np.exp(self.zoom * draws[1])
            rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            linear = scale * rotation
            translation = centre - linear @ centre + self.shift * draws[2:]
            warped_frames.append(warp_grey(frame, np.c_[linear, translation], frame.shape))
        return np.stack(warped_frames)


class Histogram(Feature):
    """Block histograms of grey levels. Subclasses add Gabor filters, binary patterns and time."""

    kernel: KernelName = "intersection"
    grid: int = 4
    mirror: bool = False
    misalign: Misalignment = Misalignment()

    @model_validator(mode="after")
    def _validate_descriptor(self) -> Self:
        """Construct the descriptor, which raises an error for a setting that is out of range."""
        _ = self.descriptor
        return self

    @property
    def descriptor(self) -> Descriptor:
        """The descriptor for the fields that this subclass declares."""
        fields = dict(self)
        bank = None
        if "sigma" in fields:
            bank = Bank(fields["frequencies"], fields["orientations"], fields["sigma"])
        return Descriptor(bank, fields.get("window", 1), self.grid, fields.get("bins"), self.mirror)

    @property
    def is_temporal(self) -> bool:
        return self.descriptor.window > 1

    @property
    def temporal_radius(self) -> int:
        return self.descriptor.window - 1

    def estimate_row_bytes(self, face_size: int) -> int:
        descriptor = self.descriptor
        return prod(descriptor.axes) * descriptor.get_dtype(face_size, face_size).itemsize

    def extract(self, faces: FaceBatch, rows: np.ndarray, stride: int) -> np.ndarray:
        if self.misalign.is_enabled:
            return self._extract_misaligned(faces.pixels, rows, stride)
        return compute_histograms(faces.pixels, self.descriptor, rows, stride)

    def _extract_misaligned(self, pixels: np.ndarray, rows: np.ndarray, stride: int) -> np.ndarray:
        """Return the histograms of `rows` of `pixels`, with each window perturbed separately."""
        descriptor = self.descriptor
        first_perturbed = 1 if self.is_temporal else 0
        windows = get_window_frames(rows, len(pixels), descriptor.window, stride)
        histograms = []
        for row, window in zip(rows, windows, strict=True):
            # Seeding with the face's pixels makes the draws independent of chunking and file order.
            rng = np.random.default_rng([self.misalign.seed, zlib.crc32(pixels[row].tobytes())])
            frames = pixels[window]
            frames[first_perturbed:] = self.misalign.perturb_frames(frames[first_perturbed:], rng)
            histograms.append(compute_histograms(frames, descriptor, np.zeros(1, int)))
        return np.concatenate(histograms)


class Gabor(Histogram):
    """Block histograms of Gabor magnitudes."""

    frequencies: tuple[float, ...] = _DEFAULT_BANK.frequencies
    orientations: int = _DEFAULT_BANK.orientations
    sigma: float = _DEFAULT_BANK.sigma


class Lbp(Histogram):
    """Block histograms of local binary patterns (LBP)."""

    bins: Bins = "uniform"


class LbpTop(Lbp):
    """LBP on three orthogonal planes (TOP) of a volume of `window` frames."""

    window: int = Field(5, ge=3)


class Lgbp(Lbp, Gabor):
    """Local Gabor binary patterns: LBP of Gabor magnitudes."""


class LgbpTop(LbpTop, Gabor):
    """LBP-TOP of Gabor magnitudes."""
