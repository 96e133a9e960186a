"""Manifests, labels and the layouts of the standard datasets."""

from fera_dist.datasets.aus import normalize_au_name
from fera_dist.datasets.cells import escape_cell
from fera_dist.datasets.check import CheckReport, check_manifest
from fera_dist.datasets.importers import FORMATS, ImportReport, import_database
from fera_dist.datasets.items import Item, Manifest
from fera_dist.datasets.labels import load_frame_labels
from fera_dist.datasets.landmarks import read_landmarks
from fera_dist.datasets.manifest import read_manifest
from fera_dist.datasets.own_features import read_own_features, validate_own_feature_widths
from fera_dist.datasets.subjects import find_linked_subjects, validate_subject_spellings

__all__ = [
    "FORMATS",
    "CheckReport",
    "ImportReport",
    "Item",
    "Manifest",
    "check_manifest",
    "escape_cell",
    "find_linked_subjects",
    "import_database",
    "load_frame_labels",
    "normalize_au_name",
    "read_landmarks",
    "read_manifest",
    "read_own_features",
    "validate_own_feature_widths",
    "validate_subject_spellings",
]
