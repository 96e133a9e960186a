"""The registry of feature kinds, and the construction of features from user settings."""

from collections.abc import Mapping, Sequence
from typing import Any

from fera_dist.errors import InputError, format_unknown_name
from fera_dist.features.appearance import Appearance
from fera_dist.features.feature import Feature
from fera_dist.features.histogram import Gabor, Histogram, Lbp, LbpTop, Lgbp, LgbpTop
from fera_dist.features.motion import Motion
from fera_dist.features.own import PrecomputedFeature
from fera_dist.features.shape import Expression, Shape

# The implementations of each kind, oldest version first. Experiments use the last. A saved model
# records the version that it was trained with, so a released version is never removed.
KIND_VERSIONS: dict[str, tuple[type[Feature], ...]] = {
    "lgbp-top": (LgbpTop,),
    "lgbp": (Lgbp,),
    "lbp-top": (LbpTop,),
    "lbp": (Lbp,),
    "gabor": (Gabor,),
    "grey": (Histogram,),
    "shape": (Shape,),
    "expression": (Expression,),
    "motion": (Motion,),
    "aam": (Appearance,),
    "aam-mouth": (Appearance,),
    "aam-eyes": (Appearance,),
    "own": (PrecomputedFeature,),
}
KINDS = {kind: classes[-1] for kind, classes in KIND_VERSIONS.items()}


def find_feature_class(kind: str, version: int) -> type[Feature] | None:
    """Return the implementation of `version` of `kind`, or None if this release has none."""
    for feature_class in KIND_VERSIONS.get(kind, ()):
        if feature_class.version == version:
            return feature_class
    return None


def make_feature(specification: Any, versions: Mapping[str, int] | None = None) -> Feature:
    """Return the feature for `specification`: a kind, a mapping of kind and settings, or a Feature.

    `versions` maps each kind to the version that a saved model uses. The default is the latest.
    """
    if isinstance(specification, Feature):
        return specification
    fields = dict(specification) if isinstance(specification, Mapping) else {"kind": specification}
    if "kind" not in fields:
        raise InputError('A feature\'s table needs its kind, as in {kind = "lgbp", grid = 6}.')
    kind = str(fields["kind"]).strip().lower().replace("_", "-")
    if kind not in KINDS:
        raise InputError(format_unknown_name("feature", fields["kind"], KINDS))

    feature_class: type[Feature] | None = KINDS[kind]
    if versions is not None:
        feature_class = find_feature_class(kind, versions.get(kind, 0))
    if feature_class is None:
        raise InputError(f"The version of the feature {kind} is missing or unknown.")

    valid_names = feature_class.model_fields
    unknown_names = fields.keys() - valid_names.keys()
    if unknown_names:
        unknown_name = next(iter(unknown_names))
        raise InputError(format_unknown_name(f"setting of {kind}", unknown_name, valid_names))
    return feature_class.model_validate(fields | {"kind": kind})


def get_default_features(task: str = "au", *, photos: bool, landmarks: bool) -> tuple[Feature, ...]:
    """Return the features that scored best for `task`, among those that the inputs support.

    `photos` is true if the inputs include still images, and `landmarks` if all have landmarks.

    A finer grid than the papers' puts eyelids and lips in separate blocks, and mirroring offsets
    its cost. Head motion is informative about emotion, but is not part of an AU's definition.
    Shape encodes much of a subject's identity, which an SVM learns instead of the target when
    there are few subjects, so it is optional.
    """
    specifications: list[dict[str, Any]] = []
    if photos:
        specifications.append({"kind": "lgbp", "grid": 8, "mirror": True})
    else:
        specifications.append({"kind": "lgbp-top", "grid": 6, "mirror": True})
    if landmarks:
        shape_kind = "expression" if task == "emotion" else "shape"
        specifications.append({"kind": shape_kind, "optional": True})
        if task == "emotion" and not photos:
            specifications.append({"kind": "motion"})
    return tuple(map(make_feature, specifications))


def get_feature_names(features: Sequence[Feature]) -> list[str]:
    """Return a unique short name for each of `features`, numbering those that share a name.

    >>> get_feature_names([make_feature(kind) for kind in ("lbp", "shape", "lbp")])
    ['lbp #1', 'shape', 'lbp #2']
    """
    names = [
        feature.name if isinstance(feature, PrecomputedFeature) else feature.kind
        for feature in features
    ]
    unique_names = []
    for index, name in enumerate(names):
        if names.count(name) > 1:
            occurrence = names[:index].count(name) + 1
            unique_names.append(f"{name} #{occurrence}")
        else:
            unique_names.append(name)
    return unique_names
