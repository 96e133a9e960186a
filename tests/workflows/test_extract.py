import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fera_dist
from fera_dist.datasets.inputs import list_items
from fera_dist.errors import InputError
from fera_dist.execution.options import ExecutionOptions
from fera_dist.faces import SEGMENT_FRAMES
from fera_dist.features import make_feature
from fera_dist.media import write_video
from fera_dist.store import CorruptArtifactError
from fera_dist.workflows.extract_items import extract_items

FRAMES = np.random.default_rng(0).integers(256, size=(23, 16, 20), dtype=np.uint8)


@pytest.mark.parametrize("chunks", [-1, 1, 4, (9, 5, 7), ((0, 2, 20, 0, 1), -1, 3)])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lbp", {"bins": "reduced"}),
        ("lgbp", {"grid": 1}),
        ("lbp_top", {}),
        ("lbp_top", {"stride": 7}),
        ("lgbp_top", {"grid": 1, "window": 3, "stride": 2}),
    ],
)
def test_descriptors_of_dask_array_equal_numpy(name, settings, chunks):
    function = getattr(fera_dist, name)
    lazy = function(da.from_array(FRAMES, chunks), **settings)
    expected = function(FRAMES, **settings)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
    np.testing.assert_array_equal(lazy[-3:, 5:9].compute(), expected[-3:, 5:9])


@pytest.mark.parametrize("count", [0, 1, 4, 5, 8])
def test_lbp_top_of_short_dask_array_equals_numpy(count):
    lazy = fera_dist.lbp_top(da.from_array(FRAMES[:count], 2))
    np.testing.assert_array_equal(lazy.compute(), fera_dist.lbp_top(FRAMES[:count]), strict=True)


def test_lazy_functions_defer_work_but_validate_at_once():
    frames = da.from_array(FRAMES, 5).map_blocks(lambda _: 1 / 0, meta=FRAMES[:0])
    kernel = fera_dist.intersection_kernel(fera_dist.lgbp_top(frames))
    with pytest.raises(ZeroDivisionError):
        kernel.compute()
    with pytest.raises(InputError, match="uint8"):
        fera_dist.lbp(frames / 255)
    with pytest.raises(InputError, match="compute_chunk_sizes"):
        fera_dist.lbp(frames[frames[:, 0, 0] > 9])
    with pytest.raises(InputError, match="Cannot compare"):
        fera_dist.intersection_kernel(frames[:, 0], frames[:, :, 0])


def test_intersection_kernel_of_dask_arrays_equals_literal_sum():
    x = FRAMES[:, 0]
    y = FRAMES[:7, 1]
    for a, b in [(da.from_array(x, (5, 3)), None), (x, da.from_array(y, 2))]:
        expected = np.minimum(x[:, None], x if b is None else y).sum(2)
        np.testing.assert_array_equal(fera_dist.intersection_kernel(a, b).compute(), expected)


def test_extract_arrays_have_matching_rows(generated_manifest, shared_store):
    faces = fera_dist.extract(
        generated_manifest, ["lbp-top", "shape"], store=shared_store, progress=False
    )
    manifest = pd.read_csv(generated_manifest)
    table = faces.table
    assert table.path.unique().tolist() == manifest.path.tolist()
    assert table.subject.unique().tolist() == manifest.subject.unique().tolist()
    assert len(table) + faces.frames_without_face == 40 * len(manifest)
    assert [*faces.features] == ["lbp-top"]
    last = table[table.path == manifest.path.iloc[-1]]
    coded = pd.read_csv(generated_manifest.parent / manifest.labels.iloc[-1]).AU12_r
    assert faces.labels.AU12_r[last.index].tolist() == coded[last.frame].tolist()
    assert coded.any()
    volumes = faces.volumes.compute()
    rows = faces.features["lbp-top"].compute()
    for run in table.groupby("run").indices.values():
        np.testing.assert_array_equal(rows[run], fera_dist.lbp_top(volumes[run]))
    corner = np.minimum(rows[:3, None], rows[-4:]).sum(2)
    np.testing.assert_array_equal(faces.kernels["lbp-top"][:3, -4:].compute(), corner)
    landmarks = faces.landmarks.compute()
    assert landmarks.shape == (len(table), 468, 3)
    assert 0 < landmarks[..., 0].min() < 320


def test_extract_across_segments_and_gaps_keeps_frame_order(tmp_path):
    count = SEGMENT_FRAMES + 20
    write_video(tmp_path / "a.mp4", (np.full((32, 32, 3), i // 3, "u1") for i in range(count)), 25)
    own_features = np.arange(count, dtype=float)[:, None].repeat(2, 1)
    own_features[[3, SEGMENT_FRAMES + 1]] = np.nan
    np.save(tmp_path / "a.npy", own_features)
    (tmp_path / "m.csv").write_text("path,face,feature_net\na.mp4,aligned,a.npy\n")
    feature = {"kind": "own", "name": "net"}
    faces = fera_dist.extract(tmp_path / "m.csv", feature, store=tmp_path / "s", progress=False)
    frames = np.delete(np.arange(count), [3, SEGMENT_FRAMES + 1])
    assert faces.table.frame.tolist() == frames.tolist()
    assert faces.frames_without_face == 2
    np.testing.assert_array_equal(faces.features["net"].compute(), own_features[frames])
    np.testing.assert_allclose(faces.volumes[:, 64, 64].compute(), frames // 3, atol=4)


@pytest.fixture
def photo_manifest(tmp_path):
    """A manifest of 64 registered photos."""
    pixels = np.random.default_rng(0).integers(256, size=(64, 128, 128), dtype=np.uint8)
    for i, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{i}.png")
    table = pd.DataFrame({"path": [f"{i}.png" for i in range(64)], "face": "aligned"})
    table.to_csv(tmp_path / "photos.csv", index=False)
    return tmp_path / "photos.csv"


def test_extract_items_batches_small_files_and_caches_them(photo_manifest, tmp_path):
    items = list_items([photo_manifest], sequences=False)
    features = [make_feature("lbp")]
    with ExecutionOptions(
        tmp_path / "store", workers=1, progress=False
    ).open_executor() as executor:
        extract_items(executor, items[1:], features, None)
        submitted = executor.client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        assert submitted < 32
        extract_items(executor, items[::-1], features, None)
        assert executor.statistics["Describing faces"].task_count == 64


@pytest.mark.parametrize("kind", ["volumes", "features"])
@pytest.mark.parametrize("corruption", ["delete", "flip"])
def test_extract_after_corruption_rebuilds_artifact(photo_manifest, tmp_path, kind, corruption):
    def open_array():
        manifest = pd.DataFrame(
            {"path": [tmp_path / "0.png", tmp_path / "1.png"], "face": "aligned"}
        )
        faces = fera_dist.extract(manifest, "lbp", store=tmp_path / "store", progress=False)
        return faces.volumes if kind == "volumes" else faces.features["lbp"]

    expected = (array := open_array()).compute()
    chunk = next((tmp_path / "store" / kind).glob("*/c.*"))
    content = bytearray(chunk.read_bytes())
    content[len(content) // 2] ^= 1
    chunk.unlink() if corruption == "delete" else chunk.write_bytes(content)
    with pytest.raises(CorruptArtifactError):
        array.compute()
    np.testing.assert_array_equal(open_array().compute(), expected)


def test_extract_without_face_gives_no_rows(tmp_path):
    write_video(tmp_path / "wall.mp4", [np.full((64, 64, 3), 90, np.uint8)] * 3, 25)
    faces = fera_dist.extract(tmp_path / "wall.mp4", "lbp", store=tmp_path / "s", progress=False)
    assert (len(faces.table), faces.frames_without_face) == (0, 3)
    assert faces.features["lbp"].compute().shape == (0, 944)
    assert faces.kernels["lbp"].compute().shape == (0, 0)


@pytest.mark.parametrize(
    ("features", "message"),
    [("lgbptop", "did you mean 'lgbp-top'"), ({"kind": "lbp", "grid": 0}, "grid is 0")],
)
def test_extract_with_invalid_feature_raises(features, message):
    with pytest.raises(InputError, match=message):
        fera_dist.extract("clip.mp4", features)


def test_extract_with_pixel_array_raises():
    with pytest.raises(InputError, match="call a descriptor"):
        fera_dist.extract(FRAMES)


def test_extract_command_prints_working_code(
    run_fera, generated_manifest, shared_store, tmp_path, monkeypatch
):
    shutil.copy(next(generated_manifest.parent.glob("videos/*")), tmp_path / 'it\'s "a".mp4')
    (tmp_path / "bad.mp4").write_text("no video")
    options = "--store", shared_store, "--features", "lbp", "--workers", 1
    process = run_fera("extract", 'it\'s "a".mp4', "bad.mp4", *options, cwd=tmp_path)
    assert process.returncode == 1
    assert "bad.mp4" in process.stderr
    code = [line.strip() for line in process.stdout.splitlines() if "fera_dist" in line]
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match=r"bad\.mp4"):
        exec("\n".join(code), names := {})
    assert names["faces"].features["lbp"].compute().shape == (40, 944)
