import csv

from fera_dist.report.experiment_tables import make_group_tables
from fera_dist.report.export import escape_latex
from tests.support import unsafe_names


def test_make_group_tables_undefined_f1_averages_baseline_over_same_targets(experiment_record):
    subject = experiment_record["datasets"]["generated"]["subjects"]["synthetic-001"]
    undefined = dict.fromkeys(subject["summary"]) | {"always_on_f1": 0.0, "accuracy": 1.0}
    subject["targets"] = {"a": undefined, "b": undefined | {"f1": 0.5, "always_on_f1": 0.4}}
    table = next(make_group_tables(experiment_record))
    cells = dict(zip(table.header[1:], dict(table.rows)["synthetic-001"], strict=True))
    assert cells["Always-on F1"].text == "0.400"
    assert cells["Majority"].text == "0.875"  # no frame of a is positive, and a quarter of b's


def test_write_frame_unsafe_names_starts_no_formula(unsafe_results, matrix_results):
    paths = [*unsafe_results.folder.rglob("*.csv"), *matrix_results.folder.rglob("*.csv")]
    file_names = {path.name for path in paths}
    assert {"confusion.csv", "labels.csv", "matrix.csv", "study.csv"} <= file_names
    for path in paths:
        with path.open(encoding="utf-8", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row}
        for cell in cells:
            if cell.startswith(tuple("=+-@")):
                assert float(cell) <= 0, path


def test_write_latex_unsafe_names_are_escaped(unsafe_results):
    assert escape_latex(r"[1]$\x$ & 5%_^#~{<}") == (
        r"{[}1{]}\$\textbackslash{}x\$ \& 5\%\_\textasciicircum{}\#\textasciitilde{}"
        r"\{\textless{}\}"
    )
    text = (unsafe_results.folder / "tables" / "subjects.tex").read_text("utf-8")
    assert all(escape_latex(subject) in text for subject in unsafe_names.SUBJECTS)
    assert r"\input" not in text
