"""`Predictions`: the result of `predict`."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from fera_dist.errors import InputError, format_unknown_name
from fera_dist.messages import truncate_list
from fera_dist.model.serialization import ModelMetadata

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MAX_DISPLAYED_ROWS = 20  # of the summary, and of failures
_MAX_SUGGESTED_PATHS = 1000
_FAILURE_STYLE = "border-left: 4px solid #d55e00; padding-left: 1em"


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """A model's outputs on some media.

    Attributes:
        frames: A row for each frame and face, as in the CSV file of ``fera predict``.
        events: A row for each activation, with its onset, peak and offset.
        summary: A row for each face in each clip.
        failures: The error of each input that has no rows, by its name.
        account: A sentence or two on what was read and written.
        description: The model's task, targets, features and thresholds.
    """

    frames: pd.DataFrame
    events: pd.DataFrame
    summary: pd.DataFrame
    failures: dict[str, str]
    account: str
    description: ModelMetadata

    def plot(self, path: object = None, face_id: int = 0) -> Figure:
        """Plot each target's score for the face `face_id` in the clip `path`, or the first clip."""
        from matplotlib import pyplot  # slow to import

        from fera_dist.report.activity import plot_activity

        names = self.summary["path"].unique().tolist()
        name = names[0] if path is None else str(path)
        if name in self.failures and name not in names:
            raise InputError(self.failures[name])
        if name not in names:
            raise InputError(format_unknown_name("path", name, names[:_MAX_SUGGESTED_PATHS]))
        face_ids = self.summary[self.summary["path"] == name]["face_id"].fillna(0).astype(int)
        if face_id not in face_ids.tolist():
            raise InputError(f"{name} has no face {face_id}; choose from 0 to {face_ids.max()}.")
        if face_ids.duplicated().any():
            raise InputError(f"{name} is listed more than once; predict one listing to plot it.")
        frames = self.frames[self.frames["path"] == name]
        events = self.events[(self.events["path"] == name) & (self.events["face_id"] == face_id)]
        figure = pyplot.figure()
        pyplot.close(figure)  # or a notebook would show it twice
        plot_activity(figure, self.description, frames, events, face_id)
        return figure

    def __repr__(self) -> str:
        failures = [f"FAILED: {message}" for message in list_failure_messages(self.failures)]
        table = self.summary.to_string(
            index=False, max_rows=_MAX_DISPLAYED_ROWS, float_format="{:.2f}".format
        )
        return "\n".join([self.account, *failures, table])

    def _repr_html_(self) -> str:
        html = f"<p>{escape(self.account)}</p>"
        if messages := list_failure_messages(self.failures):
            list_items = "".join(f"<li>{escape(message)}</li>" for message in messages)
            html += f'<div style="{_FAILURE_STYLE}"><b>Not scored</b><ul>{list_items}</ul></div>'
        html += self.summary.to_html(
            index=False, max_rows=_MAX_DISPLAYED_ROWS, na_rep="", float_format="{:.2f}".format
        )
        return html + (
            "<p><small>Tables: <code>.frames</code>, <code>.events</code>, <code>.summary</code>."
            " Timeline: <code>.plot()</code>.</small></p>"
        )


def list_failure_messages(failures: Mapping[str, str]) -> list[str]:
    """Return the first distinct messages of `failures`."""
    return truncate_list([*dict.fromkeys(failures.values())], _MAX_DISPLAYED_ROWS)
