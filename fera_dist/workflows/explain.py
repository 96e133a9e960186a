"""`explain`: attribute a detector's scores to regions of the face."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fera_dist.config.experiment import ExperimentConfig
from fera_dist.datasets.inputs import list_items
from fera_dist.descriptors import PLANES
from fera_dist.errors import InputError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.features import get_feature_names
from fera_dist.model.attribution import Attribution, attribute_detector, attribute_frame
from fera_dist.model.serialization import ModelMetadata
from fera_dist.output.atomic import write_files_atomically
from fera_dist.output.protected_inputs import iter_input_paths, validate_not_inputs
from fera_dist.report.names import sanitize_text
from fera_dist.workflows.arguments import load_model
from fera_dist.workflows.explain_inputs import FaceQuery, load_explained_face

if TYPE_CHECKING:
    from fera_dist.report.canvas import Plot

_IMAGE_SUFFIXES = (".png", ".svg")
_INDEX_COLUMNS = ("filter", "row", "column")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The attribution of one face's scores, or of a whole detector's. A notebook shows its plot."""

    title: str
    targets: tuple[str, ...]
    face: np.ndarray | None
    """The registered face that is explained; None for a whole detector."""
    _metadata: ModelMetadata
    _attribution: Attribution
    _inputs: tuple[Any, ...] = ()

    @property
    def shares(self) -> pd.DataFrame:
        """`target`, `feature`, `plane`, `filter`, block `row` and `column`, and the `share`.

        A feature that does not decompose has one row for each target, with no plane, filter or
        block.
        """
        tables = []
        names = get_feature_names(self._metadata.features)
        for name, contributions in zip(names, self._attribution.features, strict=True):
            axes: list[Any] = [self.targets]
            if contributions.ndim > 1:
                axes += [PLANES[: contributions.shape[1]], *map(range, contributions.shape[2:])]
            levels = ["target", "plane", *_INDEX_COLUMNS][: contributions.ndim]
            table = pd.MultiIndex.from_product(axes, names=levels).to_frame(index=False)
            tables.append(table.assign(feature=name, share=contributions.ravel()))
        columns = ["target", "feature", "plane", *_INDEX_COLUMNS, "share"]
        table = pd.concat(tables, ignore_index=True).reindex(columns=columns)
        return table.astype(dict.fromkeys(_INDEX_COLUMNS, "Int64"))

    @property
    def constant(self) -> pd.Series:
        """Each target's mean score on its training samples. It is 0 for a whole detector."""
        constant = self._attribution.constant
        return pd.Series(0.0 if constant is None else constant, self.targets, name="constant")

    @property
    def score(self) -> pd.Series:
        """The constant plus all shares: a face's unsmoothed score for each target.

        For a whole detector, it is the mean score of the positives less that of the negatives.
        """
        return (self.constant + self._attribution.totals.sum(0)).rename("score")

    def plot(self) -> Plot:
        """Return a Matplotlib figure with a row for each target and histogram feature."""
        from fera_dist.report.explanations import Panel, plot_attribution  # slow to import

        panels = [
            Panel(heading, [contributions[index] for contributions in self._attribution.features])
            for index, heading in enumerate(self._format_headings())
        ]
        return plot_attribution(self.title, self._metadata.features, panels, self.face)

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the plot to the .png or .svg `path`, replacing another file if `overwrite`."""
        from fera_dist.report.canvas import render_svg  # slow to import

        path = Path(path)
        validate_image_suffix(path)
        validate_not_inputs([path], iter_input_paths(self._inputs))
        with write_files_atomically([path], overwrite) as temporary_paths:
            is_svg = path.suffix.lower() == ".svg"
            temporary_paths[path].write_bytes(
                render_svg(self.plot()) if is_svg else self._repr_png_()
            )

    def __repr__(self) -> str:
        return "\n".join(map(sanitize_text, [self.title, *self._format_headings()]))

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def _format_headings(self) -> list[str]:
        if self.face is None:
            return [
                f"{target}: positives score {score:.2f} more"
                for target, score in self.score.items()
            ]
        return [
            f"{target}: unsmoothed score {score:.2f} = mean {mean:.2f} + shares {score - mean:.2f}"
            for target, score, mean in zip(self.targets, self.score, self.constant, strict=True)
        ]


def explain(
    model: Any,
    input: Any = None,
    frame: int | None = None,
    *,
    targets: str | Sequence[str] | None = None,
    face_id: int = 0,
    path: str | None = None,
    **options: Any,
) -> Explanation:
    """Decompose a saved model's scores into shares, for a whole detector or for one frame.

    Without `input`, a share is its mean on the positive training samples less that on the negative
    ones. With it, it is the share of one face less its mean on the training samples.

    Args:
        model: The directory of a model or of a run, or the results of `run`.
        input: A video, photo or manifest.
        frame: The frame of `input`, from 0.
        targets: The targets to explain. The default is all.
        face_id: The face, as in predictions.
        path: The item of a manifest.
        options: `store`, `workers`, `scheduler`, `cluster`, `processes` and `progress`.

    >>> why = explain("results/model", "clip.mp4", frame=40)  # doctest: +SKIP
    >>> why.shares.groupby(["target", "plane"]).share.sum()  # doctest: +SKIP
    """
    loaded_model = load_model(model)
    execution_options = ExecutionOptions(**options)
    metadata = loaded_model.metadata
    target_names = _resolve_targets(metadata, targets)
    target_indices = [metadata.targets.index(name) for name in target_names]
    if input is None:
        if frame is not None or face_id or path:
            raise InputError("A frame, face or path needs its input; give the video as well.")
        title = "Mean shares of the positive training samples, less those of the negative ones"
        attribution = attribute_detector(loaded_model, target_indices)
        return Explanation(title, target_names, None, metadata, attribution)

    items = list_items([input], metadata.rate is not None, labels=metadata.baseline == "neutral")
    query = FaceQuery(path, frame, face_id)
    with execution_options.open_executor() as executor:
        face = executor.retry_on_corruption(
            partial(load_explained_face, executor, metadata, items, query)
        )
    title = f"{face.name}: shares less their means on the training samples"
    attribution = attribute_frame(loaded_model, face.values, target_indices)
    source = input if hasattr(input, "columns") else Path(input).absolute()
    inputs = (source, *(item.path for item in items))
    return Explanation(title, target_names, face.pixels, metadata, attribution, inputs)


def validate_image_suffix(path: Path) -> None:
    """Raise InputError unless `path` names a format that `Explanation.save` writes."""
    if path.suffix.lower() not in _IMAGE_SUFFIXES:
        raise InputError(
            f"Cannot draw into {path}; end its name with {' or '.join(_IMAGE_SUFFIXES)}."
        )


def _resolve_targets(
    metadata: ModelMetadata, targets: str | Sequence[str] | None
) -> tuple[str, ...]:
    """Return the model's names for `targets`, or all its targets."""
    requested_names = (targets,) if isinstance(targets, str) else tuple(targets or metadata.targets)
    names = ExperimentConfig.model_construct(task=metadata.task).normalize_targets(requested_names)
    for name in names:
        if name not in metadata.targets:
            raise InputError(
                f"The model has no target {name}; it has {', '.join(metadata.targets)}."
            )
    return names
