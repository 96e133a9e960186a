from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fera_dist
from fera_dist.errors import InputError
from fera_dist.media import write_video
from fera_dist.model.attribution import sum_minima
from fera_dist.model.serialization import Model

FEATURES = [
    {"kind": "lbp-top", "grid": 3},
    {"kind": "lgbp", "grid": 2, "frequencies": [1.5, 0.7], "orientations": 3, "bins": "reduced"},
    {"kind": "lbp", "kernel": "linear", "select": "f-score"},
    {"kind": "grey", "grid": 1, "kernel": "polynomial"},
    "shape",
]


@pytest.fixture(scope="module")
def options(shared_store):
    return {"store": shared_store, "progress": False}


@pytest.fixture(scope="module", params=["none", "subject", "neutral"])
def unsmoothed_model(request, generated_manifest, options, tmp_path_factory):
    """A model in which every kernel has weight, and whose predictions are its raw scores."""
    experiment = {
        "train": {"generated": generated_manifest},
        "targets": ["AU01", "AU25"],
        "folds": 2,
    }
    experiment |= {"features": FEATURES, "weight_floor": 0.5, "C": 1, "rows": 120}
    experiment |= {"baseline": request.param, "smoothing": 0}
    return fera_dist.run(experiment, tmp_path_factory.mktemp("unsmoothed"), **options).model


@pytest.mark.parametrize(("dtype", "top"), [("u2", 5), ("u2", 65_535), ("u4", 10**6), ("f4", 3)])
def test_sum_minima_equals_literal_sum(dtype, top):
    generator = np.random.default_rng(0)
    values = (generator.random((30, 7)) * top).astype(dtype)
    weights = generator.normal(size=(30, 3, 4))
    values[:, 2], values[:, 4], values[:9, 5] = 0, top, values[0, 5]
    minima = np.minimum(values[:, None], values).astype(float)
    expected = np.einsum("it,jst,ijk->kst", weights[:, 0], weights[:, 1:], minima)
    np.testing.assert_allclose(sum_minima(values, weights), expected, atol=1e-11 * top)


def test_explain_shares_and_constant_sum_to_score(unsmoothed_model, generated_manifest, options):
    predicted = fera_dist.predict(unsmoothed_model, generated_manifest, **options).frames
    for _, row in predicted.iloc[[0, 61]].iterrows():
        explanation = fera_dist.explain(
            unsmoothed_model, generated_manifest, row.frame, path=row.path, **options
        )
        total = explanation.shares.groupby("target").share.sum() + explanation.constant
        np.testing.assert_allclose(total, [row.AU01_score, row.AU25_score], atol=1e-4)
        np.testing.assert_allclose(explanation.score, total)
    assert explanation.shares.groupby("feature").share.agg(np.any).all()
    sizes = explanation.shares.groupby("feature", sort=False).size() / 2
    assert sizes.tolist() == [3 * 9, 6 * 4, 16, 1, 1]
    assert len(explanation.plot().subfigs) == 2


def test_explain_share_equals_term_of_its_block(unsmoothed_model, generated_manifest, options):
    model = Model.load(unsmoothed_model)
    path = pd.read_csv(generated_manifest).path[0]
    svm = model.components[0][1]
    rows = model.arrays["rows.0"]
    labels = model.arrays["labels"][:, 1]
    block = rows.reshape(len(rows), 3, 3, 3, -1)[:, 2, 1, 0]
    share = np.minimum(block[:, None], block).sum(2) @ svm.coef * svm.terms[0].gain
    block_query = "feature == 'lbp-top' and plane == 'YT' and row == 1 and column == 0"
    if model.metadata.baseline == "none":
        faces = fera_dist.extract(generated_manifest.parent / path, FEATURES[0], **options)
        x = faces.features["lbp-top"][7].compute().reshape(3, 3, 3, -1)[2, 1, 0]
        face_term = np.minimum(x, block).sum(1) @ svm.coef * svm.terms[0].gain
        explanation = fera_dist.explain(
            unsmoothed_model, generated_manifest.parent / path, 7, targets="au25", **options
        )
        assert explanation.shares.query(block_query).share.item() == pytest.approx(
            face_term - share.mean()
        )
        np.testing.assert_array_equal(explanation.face, faces.volumes[7])
    else:
        subject_index = model.arrays["person"]
        reference = model.arrays["reference"]
        share -= [share[reference & (subject_index == p)].mean() for p in subject_index]
    detector = fera_dist.explain(unsmoothed_model, targets="AU25")
    expected = share[labels == 1].mean() - share[labels == 0].mean()
    assert detector.shares.query(block_query).share.item() == pytest.approx(expected)
    assert detector.face is None


def test_explain_detector_locates_brows_above_lips(generated_manifest, options):
    experiment = {
        "train": {"generated": generated_manifest},
        "features": "lgbp",
        "folds": 2,
        "C": 1,
    }
    shares = fera_dist.explain(fera_dist.run(experiment | {"rows": 240}, **options)).shares
    strongest = shares.groupby(["target", "row"]).share.sum().unstack().idxmax(axis=1)
    assert strongest["AU01"] <= 1
    assert strongest["AU25"] >= 2


def test_explain_without_score_raises(results_directory, generated_manifest, options, tmp_path):
    clip = generated_manifest.parent / pd.read_csv(generated_manifest).path[0]
    write_video(tmp_path / "wall.mp4", [np.full((64, 64, 3), 90, np.uint8)] * 3, 25)
    for source, arguments, message in [
        (clip, {}, "`frame=` from 0 to 39"),
        (clip, {"frame": -1}, "`frame=` from 0 to 39"),
        (clip, {"frame": 3, "face_id": 1}, "never shows a usable face 1"),
        (tmp_path / "wall.mp4", {"frame": 1}, "never shows a usable face 0"),
        (tmp_path / "none.mp4", {"frame": 1}, r"none\.mp4"),
        (generated_manifest, {"frame": 3}, "name one with `path=`"),
        (None, {"frame": 3}, "give the video"),
        (None, {"targets": "AU43"}, "no target AU43"),
    ]:
        with pytest.raises(InputError, match=message):
            fera_dist.explain(results_directory, source, **arguments, **options)


def test_explanation_save_draws_names_as_text(
    results_directory, generated_manifest, options, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # a long path would be shortened in the title
    clip = tmp_path / "$\\x{$ <b>喜.mp4"
    clip.write_bytes(
        (generated_manifest.parent / pd.read_csv(generated_manifest).path[0]).read_bytes()
    )
    explanation = fera_dist.explain(results_directory, clip.name, 0, targets="AU12", **options)
    explanation.save(tmp_path / "why.png")
    explanation.save(tmp_path / "why.svg")
    assert clip.name in "".join(ElementTree.parse(tmp_path / "why.svg").getroot().itertext())
    with pytest.raises(InputError, match=r"\.png or \.svg"):
        explanation.save(tmp_path / "why.csv")


def test_explain_command_writes_image(
    run_fera, results_directory, generated_manifest, shared_store, tmp_path
):
    clip = generated_manifest.parent / pd.read_csv(generated_manifest).path[0]
    out = tmp_path / "why.png"
    flags = "--frame", 9, "--target", "AU12", "--store", shared_store, "--out", out
    process = run_fera("explain", results_directory / "model", clip, *flags, cwd=tmp_path)
    assert process.returncode == 0
    assert "AU12: unsmoothed score" in process.stdout
    with Image.open(out) as image:
        assert np.asarray(image).std() > 10
    before = out.read_bytes()
    process = run_fera(
        "explain", results_directory / "model", "--target", "AU12", "--out", out, cwd=tmp_path
    )
    assert process.returncode == 1
    assert "--overwrite" in process.stderr
    assert out.read_bytes() == before
