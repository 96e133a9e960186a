"""Writing report.html with the files under tables/, and the summary that a notebook shows."""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from fera_dist.messages import format_count, format_list
from fera_dist.output.results_json import ResultsRecord
from fera_dist.output.results_reader import ResultsReader, is_study
from fera_dist.report import frames
from fera_dist.report.export import write_frame, write_latex
from fera_dist.report.faces import FaceReader, build_gallery
from fera_dist.report.methods import REFERENCES, describe_methods, describe_study_methods
from fera_dist.report.metric_text import PRIMARY_METRICS, describe_intervals
from fera_dist.report.names import sanitize_text, strip_directories
from fera_dist.report.sections import Section, build_sections
from fera_dist.report.settings_text import format_settings
from fera_dist.report.text import make_summary_tables

_TASK_TITLES = {
    "au": "Action Unit detection",
    "intensity": "Action Unit intensity",
    "emotion": "Emotion recognition",
}


def write_report(reader: ResultsReader, read_face: FaceReader | None = None) -> None:
    """Add report.html and the CSV and LaTeX tables to the directory of `reader`.

    The report has a gallery of faces only if `read_face` is given.
    """
    sections = build_sections(reader)
    (reader.path / "report.html").write_text(_render_report(reader, sections, read_face), "utf-8")
    tables_directory = reader.path / "tables"
    tables_directory.mkdir(exist_ok=True)
    for section in sections:
        if section.tables:
            write_latex(section.tables, tables_directory / f"{section.name}.tex")
    for name, frame in _build_csv_frames(reader).items():
        write_frame(frame, tables_directory / f"{name}.csv")


def render_notebook_html(record: ResultsRecord) -> str:
    """Return the notes and the main tables of `record`, in HTML that keeps a notebook's colours."""
    template = _get_template_environment().get_template("notebook.html")
    return template.render(
        notes=[strip_directories(note) for note in record["notes"]],
        tables=make_summary_tables(record),
        interval_note=describe_intervals(record),
    )


def _render_report(
    reader: ResultsReader, sections: Sequence[Section], read_face: FaceReader | None
) -> str:
    record = reader.record
    if is_study(record):
        experiment = reader.open_variant(0).experiment
        methods = describe_study_methods(record, experiment)
    else:
        experiment = record
        methods = describe_methods(record)
    template = _get_template_environment().get_template("report.html")
    return template.render(
        title=_TASK_TITLES[record["task"]],
        subtitle=_format_subtitle(record),
        notes=[strip_directories(note) for note in record["notes"]],
        sections=sections,
        gallery=build_gallery(reader, read_face) if read_face else {},
        methods=methods,
        references=[entry for citation, entry in REFERENCES.items() if citation in methods],
        is_study=is_study(record),
        settings=list(format_settings(experiment["settings"])),
        versions=record["versions"],
    )


def _format_subtitle(record: ResultsRecord) -> str:
    if is_study(record):
        kind = "A cross-database study" if record["matrix"] else "A study"
        varied_settings = format_list(record["variants"][0]["values"])
        variant_count = format_count(len(record["variants"]), "variant")
        return f"{kind} of {variant_count}; varied: {varied_settings}"
    settings = record["settings"]
    subtitle = format_list(record["features"])
    if settings["baseline"] != "none":
        subtitle += f", with a {settings['baseline']} baseline"
    subtitle += f"; trained on {format_list(settings['train'])}"
    if settings["test"]:
        subtitle += f", tested on {format_list(settings['test'])}"
    return subtitle


def _build_csv_frames(reader: ResultsReader) -> dict[str, pd.DataFrame]:
    """Return the content of each CSV file under tables/, by its stem."""
    record = reader.record
    csv_frames = {"stages": frames.build_stages_frame(record)}
    if is_study(record):
        if record["matrix"]:
            csv_frames["matrix"] = frames.build_matrix_frame(
                record, PRIMARY_METRICS[record["task"]]
            )
        return csv_frames
    csv_frames |= {
        "figures": frames.build_metrics_frame(record),
        "subjects": frames.build_group_frame(record, "subject"),
        "folds": frames.build_group_frame(record, "fold"),
        "fits": frames.build_fits_frame(record),
        "kernels": frames.build_weights_frame(record),
        "losses": frames.build_unscored_frame(reader),
    }
    if record["task"] == "emotion":
        csv_frames["confusion"] = frames.build_confusion_frame(record)
    elif record["task"] == "au":
        csv_frames["detections"] = frames.build_detections_frame(reader)
    return csv_frames


@cache
def _get_template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fera_dist.report"),
        autoescape=True,
        finalize=_sanitize_value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    return environment


def _sanitize_value(value: Any) -> Any:
    """Sanitize `value` if it is plain text. A macro's output is a subclass of str, and is kept."""
    return sanitize_text(value) if type(value) is str else value
