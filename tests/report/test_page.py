import io

import numpy as np
import pytest
from PIL import Image

from fera_dist.errors import InputError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.workflows.run import ReportOptions, run, run_to_directory
from tests.support import unsafe_names
from tests.support.html_pages import HtmlPage, read_report


def test_write_report_au_experiment_has_all_sections_and_metrics(
    results_directory, experiment_record
):
    page = read_report(results_directory)
    anchors = "figures detections curves subjects timelines kernels losses stages methods settings"
    assert page.get_attribute_values("id") == anchors.split()
    split = experiment_record["datasets"]["generated"]["overall"]
    for target, values in split["targets"].items():
        cells = []
        for metric in ("2afc", "2afc_pooled", "f1"):
            low, high = split["intervals"]["targets"][target][metric]
            cells.append(f"{values[metric]:.3f} [{low:.3f}, {high:.3f}]")
        assert f"{target} {' '.join(cells)} {values['always_on_f1']:.3f}" in page.text
        assert f"{target}  {values['2afc']:.3f}" in page.plot_texts


def test_write_report_by_default_shows_no_face(results_directory):
    page = read_report(results_directory)
    assert len(page.get_attribute_values("src")) == len(page.plots) > 0
    svg_tags = [element.tag for plot in page.plots for element in plot.iter()]
    assert not any(tag.endswith("image") for tag in svg_tags)
    assert {path.suffix for path in (results_directory / "tables").iterdir()} == {".csv", ".tex"}


def test_run_with_faces_shows_named_frames_until_rerun_without(tmp_path):
    rng = np.random.default_rng(0)
    manifest_lines = ["path,subject,AU12,face"]
    for index in range(12):  # each image's brightness identifies it
        noise = rng.integers(-8, 9, (128, 128))
        if index % 2:
            noise *= np.arange(128) % 2
        Image.fromarray((noise + 20 + 18 * index).astype(np.uint8)).save(tmp_path / f"{index}.png")
        manifest_lines.append(f"{index}.png,s{index // 2},{index % 2},aligned")
    (tmp_path / "manifest.csv").write_text("\n".join(manifest_lines))
    experiment = {"folds": 2, "features": ["lbp"], "train": {"a": tmp_path / "manifest.csv"}}
    options = {"out": tmp_path / "out", "store": tmp_path / "store", "progress": False}

    page = read_report(run(experiment, faces=True, **options).folder)
    indices = [int(title.partition(".")[0]) for title in page.get_attribute_values("title")]
    brightnesses = [np.mean(Image.open(io.BytesIO(jpeg))) for jpeg in page.decode_images("jpeg")]
    assert len(indices) >= 3
    assert brightnesses == pytest.approx([20 + 18 * index for index in indices], abs=2)
    assert "shows participants' faces" in page.text
    assert "supplied already registered" in page.text
    assert "MediaPipe" not in page.text
    assert not read_report(run(experiment, **options).folder).decode_images("jpeg")


def test_run_to_directory_study_with_faces_raises_before_writing(tmp_path, generated_manifest):
    study = {"train": {"a": generated_manifest}, "study": {"rows": [50, 100]}}
    with pytest.raises(InputError, match="one experiment"):
        run_to_directory(
            study,
            tmp_path / "out",
            ExecutionOptions(tmp_path / "store"),
            report_options=ReportOptions(faces=True),
        )
    assert not list(tmp_path.iterdir())


def test_write_report_shared_subject_separates_splits_after_notes(
    tmp_path, manifest_halves, shared_store
):
    experiment = {
        "features": ["lbp"],
        "targets": ["AU12"],
        "baseline": "subject",
        "folds": "none",
        "train": {"first": manifest_halves[0]},
        "test": {"second": manifest_halves[1]},
    }
    results = run(experiment, tmp_path, store=shared_store, progress=False)
    report_text = read_report(tmp_path).text
    for text in (report_text, repr(results)):
        offsets = [
            text.index(f"second, {name}") for name in ("person-ind", "person-spec", "overall")
        ]
        assert offsets == sorted(offsets)
    assert report_text.index("own frames") < report_text.index("second, person-independent")
    assert "1 of them also trained on" in report_text
    assert "cross-validated" not in report_text
    frame_counts = results.detections.set_index("split").select_dtypes("number").sum(axis=1)
    assert frame_counts.to_dict() == {"person_independent": 160, "person_specific": 40}


def test_write_report_matrix_study_has_matrix_and_differences(matrix_results):
    assert list(matrix_results.folder.rglob("*.html")) == [matrix_results.report]
    page = read_report(matrix_results.folder)
    assert {"matrix", "figures", "comparisons", "targets"} <= set(page.get_attribute_values("id"))
    matrix = matrix_results.matrix()
    assert f"{matrix.loc['first', 'first']:.3f}* [" in page.text
    assert f"{matrix.loc['first', '=second']:.3f} [" in page.text
    assert "=second, person-specific" in matrix
    for row in matrix_results.comparisons.query("target == 'All'").itertuples():
        limits = "n/a" if np.isnan(row.low) else f"{row.low:+z.3f}, {row.high:+z.3f}"
        assert f"{row.value:+z.3f} [{limits}]" in page.text


def test_write_report_unsafe_names_stay_text(unsafe_results):
    report = read_report(unsafe_results.folder)
    for page in (report, HtmlPage(unsafe_results._repr_html_())):
        assert not {tag for tag, _ in page.elements} & {"script", "svg", "i"}
        assert not page.get_attribute_values("onerror") + page.get_attribute_values("onload")
        links = page.get_attribute_values("src") + page.get_attribute_values("href")
        assert all(link.startswith(("data:", "#")) for link in links)
        for name in (*unsafe_names.EMOTIONS, unsafe_names.DATASET.replace("\x1b", r"\x1b")):
            assert name in page.text
    assert all(subject in report.text for subject in unsafe_names.SUBJECTS)
    emotion = unsafe_names.EMOTIONS[0]
    split = unsafe_results.record["datasets"][unsafe_names.DATASET]["overall"]
    assert f"{emotion}  {split['targets'][emotion]['2afc']:.3f}" in report.plot_texts  # a legend
    assert emotion in report.plot_texts  # a row of the kernel weights
    assert any(unsafe_names.FILE_PREFIX in text for text in report.plot_texts)
    assert "\x1b" not in repr(unsafe_results)


def test_write_report_absolute_paths_shows_no_directory(unsafe_results, tmp_path_factory):
    page = read_report(unsafe_results.folder)
    assert f"Left out on request: {unsafe_names.FILE_PREFIX}11.mp4." in page.text
    content = " ".join([unsafe_results.report.read_text("utf-8"), *page.plot_texts])
    assert "Secret" not in content
    assert str(tmp_path_factory.getbasetemp()) not in content
