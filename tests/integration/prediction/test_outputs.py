"""Files and tables: what they hold, and what they never replace."""

import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from fera_dist.datasets import Item
from fera_dist.datasets.landmarks import read_landmarks
from fera_dist.errors import InputError
from fera_dist.faces import find_faces
from fera_dist.geometry import IBUG68, head_rotation
from fera_dist.media import scan
from fera_dist.output.openface import choose_file_names
from fera_dist.workflows import predict_items
from tests.support import scenes


@pytest.fixture(scope="module")
def models(model, train_model, manifest_frame):
    acted = manifest_frame[:10].assign(emotion=["=calm", "joy"] * 5).drop(columns="labels")
    return {
        "au": model,
        "intensity": train_model(task="intensity"),
        "emotion": train_model(task="emotion", targets=None, train={"acted": acted}),
    }


def iter_expected_events(frames, targets):
    """Yield the events of the video of two faces, by a loop over its rows."""
    for (face_id, rows), target in ((g, t) for g in frames.groupby("face_id") for t in targets):
        rows = rows[rows["success"] == 1].set_index("frame")
        ticks = rows.index + (rows.index >= scenes.DISCONTINUITY_FRAME)
        if "emotion" in rows:
            active = rows["emotion"] == target
        else:
            active = (
                rows[f"{target}_c"] == 1 if f"{target}_c" in rows else rows[f"{target}_r"] >= 0.5
            )
        for _, run in groupby(
            zip(ticks - np.arange(len(rows)), rows.index, strict=True), lambda p: p[0]
        ):
            run = [frame for _, frame in run]
            for is_active, event_frames in groupby(run, active.get):
                if is_active and (event_frames := [*event_frames]):
                    peak = rows[f"{target}_score"].loc[event_frames].idxmax()
                    is_observed = event_frames[0] != run[0], event_frames[-1] != run[-1]
                    yield face_id, target, event_frames[0], peak, event_frames[-1], *is_observed


@pytest.mark.parametrize("task", ["au", "intensity", "emotion"])
def test_predict_events_and_summary_follow_from_frames(predict, models, two_face_video, task):
    predicted = predict(models[task], two_face_video)
    frames = predicted.frames
    events = predicted.events
    targets = predicted.description.targets
    columns = ["face_id", "target", "onset_frame", "peak_frame", "offset_frame"]
    actual = events[[*columns, "onset_seen", "offset_seen"]].itertuples(index=False, name=None)
    assert sorted(actual) == sorted(iter_expected_events(frames, targets))
    assert len(events) > 8
    assert events["onset_frame"].is_monotonic_increasing
    times = scan(two_face_video).timestamps
    for phase in ("onset", "peak", "offset"):
        np.testing.assert_allclose(events[phase], times[events[f"{phase}_frame"]], atol=1e-6)
    lengths = events["offset_frame"] - events["onset_frame"] + 1
    np.testing.assert_allclose(events["duration"], lengths / 25, atol=1e-4)

    assert predicted.summary["face_id"].tolist() == [0, 1]
    for _, row in predicted.summary.iterrows():
        face_rows = frames[(frames["face_id"] == row["face_id"]) & (frames["success"] == 1)]
        assert (row["frames"], row["frames_scored"]) == (scenes.FRAME_COUNT, len(face_rows))
        assert row.get("clip_emotion") == face_rows.iloc[0].get("clip_emotion")
        for target in targets:
            is_selected = (events["face_id"] == row["face_id"]) & (events["target"] == target)
            assert row[f"{target}_events"] == is_selected.sum()
            assert row[f"{target}_share"] == pytest.approx(
                lengths[is_selected].sum() / len(face_rows)
            )
            values = face_rows[f"{target}_r" if task == "intensity" else f"{target}_score"]
            assert row[f"{target}_mean"] == pytest.approx(values.mean(), abs=1e-5)

    axes = predicted.plot(two_face_video, face_id=1).axes
    line = axes[0].lines[0].get_xydata()
    assert len(axes) == len(targets)
    np.testing.assert_allclose(line[:, 0], times, atol=1e-6)
    assert np.isnan(line[[*scenes.DARK_FRAMES, *scenes.LEFT_OCCLUDED_FRAMES], 1]).all()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_files_equal_returned_tables(
    predict, model, video_path, manifest_frame, tmp_path, monkeypatch, suffix
):
    inputs = [
        scenes.write_lossless_video(tmp_path / "dark.mkv", np.zeros((3, 32, 32, 3), np.uint8)),
        video_path,
        manifest_frame[10:],
    ]
    expected = predict(model, inputs)
    monkeypatch.setattr(predict_items, "MAX_BATCH_FRAMES", 1)
    paths = {name: tmp_path / f"new/{name}.{suffix}" for name in ("out", "events", "summary")}
    predict(model, inputs, **paths)
    for path, table in zip(
        paths.values(), (expected.frames, expected.events, expected.summary), strict=True
    ):
        written = pd.read_csv(path) if suffix == "csv" else pd.read_parquet(path)
        written["subject"] = written["subject"].fillna("")
        pd.testing.assert_frame_equal(written, table, check_dtype=False)


@pytest.mark.parametrize(
    ("task", "last"),
    [("au", ["AU12_c", "AU25_c"]), ("intensity", ["AU12_r", "AU25_r"]), ("emotion", ["emotion"])],
)
def test_predict_openface_has_its_names_and_conventions(
    predict, models, video_path, tmp_path, task, last
):
    frames = predict(models[task], video_path, tmp_path, format="openface").frames
    lines = (tmp_path / "clip.csv").read_text().splitlines()
    first = ["frame", "face_id", "timestamp", "confidence", "success"]
    points = [f"{axis}_{i}" for axis in "xy" for i in range(68)]
    assert lines[0].split(",") == [*first, "pose_Rx", "pose_Ry", "pose_Rz", *points, *last]
    assert lines[51] == "51,0,2,0,0" + ",0" * (139 + len(last))
    assert all(cell for line in lines for cell in line.split(","))
    landmarks = read_landmarks(tmp_path / "clip.csv", 60)
    np.testing.assert_array_equal(np.isnan(landmarks).all(axis=(1, 2)), frames["success"] == 0)
    assert not any(",=" in line for line in lines)
    table = pd.read_csv(tmp_path / "clip.csv")
    assert table["frame"].tolist() == [*range(1, 61)]
    mesh = find_faces(scenes.read_all_frames(video_path)[0])[0].landmarks
    np.testing.assert_allclose(
        table.loc[0, points].astype(float), mesh[IBUG68, :2].T.ravel(), atol=0.051
    )
    if task != "emotion":
        np.testing.assert_allclose(table[last], frames[last].fillna(0), atol=0.0051)


def test_predict_openface_landmarks_stay_with_their_face(predict, model, two_face_video, tmp_path):
    frames = predict(model, two_face_video, tmp_path, format="openface").frames
    table = pd.read_csv(tmp_path / "crowded.csv")
    pd.testing.assert_frame_equal(
        table[["face_id", "success"]], frames[["face_id", "success"]].fillna(0), check_dtype=False
    )
    across = ((table["x_30"] - frames["box_x"]) / frames["box_width"])[table["success"] == 1]
    assert across.between(0.35, 0.65).all()
    assert table[table["success"] == 0].iloc[:, 3:].eq(0).all(axis=None)


def test_write_openface_sequence_without_fps_has_no_empty_cell(predict, static_model, tmp_path):
    (tmp_path / "sequence").mkdir()
    image = scenes.render_expressions(1, side=256)[0]
    Image.fromarray(image).save(tmp_path / "sequence/0.png")
    Image.fromarray(np.zeros_like(image)).save(tmp_path / "sequence/1.png")
    manifest = pd.DataFrame({"path": [str(tmp_path / "sequence")]})
    predict(static_model, manifest, tmp_path / "out", format="openface")
    table = pd.read_csv(tmp_path / "out/sequence.csv")
    assert table.notna().all(axis=None)
    assert table[["timestamp", "success"]].to_numpy().tolist() == [[0, 1], [0, 0]]


def test_predict_openface_head_rotation_has_its_signs(predict, static_model, tmp_path):
    """OpenFace's matrix is Rx Ry Rz, with x to the right, y down and z away from the camera."""
    rgb = scenes.render_expressions(1, side=256)[0]
    mesh = find_faces(rgb)[0].landmarks
    assert mesh[4, 2] < mesh[[234, 454], 2].min()  # the nose is nearest
    frontal = Rotation.from_euler("XYZ", head_rotation(mesh)).inv().apply(mesh)
    turned = Rotation.from_euler("XYZ", [0.2, -0.3, 0.1]).apply(frontal)
    np.testing.assert_allclose(head_rotation(turned), [0.2, -0.3, 0.1], atol=1e-5)

    Image.fromarray(rgb).save(tmp_path / "level.png")
    Image.fromarray(rgb).rotate(-15, Image.BICUBIC).save(tmp_path / "clockwise.png")
    predict(static_model, tmp_path, tmp_path / "of", format="openface")
    level, tilted = (
        pd.read_csv(tmp_path / f"of/{n}.csv")["pose_Rz"][0] for n in ("level", "clockwise")
    )
    assert tilted - level == pytest.approx(np.radians(15), abs=0.04)


def test_predict_openface_with_equal_stems_writes_every_file(
    predict, model, manifest_frame, tmp_path
):
    for directory, path in zip("ab", manifest_frame["path"][10:], strict=True):
        (tmp_path / directory).mkdir()
        shutil.copy(path, tmp_path / directory / "take.mp4")
    predicted = predict(model, tmp_path, tmp_path / "of", format="openface")
    written = pd.concat(pd.read_csv(tmp_path / f"of/{directory}_take.csv") for directory in "ab")
    assert written["AU12_c"].tolist() == predicted.frames["AU12_c"].tolist()
    assert "a_take.csv" in predicted.account

    paths = ["x/a.mp4", "x/A.mov", "x/a_mp4.avi", "p/q/r/b.mp4", "o/q/r/b.mp4", "b_4.mp4"]
    paths += ["é.mp4", "e\u0301.mp4", "n" * 251 + ".mp4"]
    names = [*choose_file_names([Item.from_path(p, Path("/", p)) for p in paths]).values()]
    assert len({name.lower() for name in names}) == len(paths)
    assert (names[2], names[5]) == ("a_mp4.csv", "b_4.csv")
    assert max(map(len, names)) < 255


@pytest.mark.parametrize("task", ["au", "intensity", "emotion"])
def test_predict_overlay_draws_faces_at_their_times(predict, models, tmp_path, task):
    frames = scenes.render_expressions(12, side=301)
    times = np.r_[0:6, 30:42:2] / 25
    frames[8] = 0
    video = scenes.write_lossless_video(tmp_path / "in.mkv", frames, timestamps=times)
    predict(models[task], video, tmp_path, format="openface", overlay=tmp_path / "o.mp4")
    np.testing.assert_allclose(scan(tmp_path / "o.mp4").timestamps, times, atol=1e-3)
    drawn = np.stack(scenes.read_all_frames(tmp_path / "o.mp4")).astype(int)
    change = np.abs(drawn - frames).max(-1)
    points = pd.read_csv(tmp_path / "in.csv").filter(regex="^[xy]_").iloc[3].round().astype(int)
    x, y = points.to_numpy().reshape(2, 68)
    assert np.median(change[3, y, x]) > 40
    assert np.median(change[3]) < 8
    assert change[8, :270].max() < 40 < change[8, 285:].max()  # only the caption, without a face


def test_predict_with_invalid_outputs_raises_before_work(
    predict, model, video_path, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    Path("list.csv").write_text(f"path\n{video_path}\n")
    Path("notes.csv").write_text("my,notes\n")
    Path("link.csv").symlink_to("list.csv")
    Path("folder.csv").mkdir()
    for options, message in [
        ({"out": "notes.csv"}, "holds something else"),
        ({"events": "notes.csv"}, "holds something else"),
        ({"out": "link.csv", "overwrite": True}, "is one of the inputs"),
        ({"overlay": video_path, "overwrite": True}, "is one of the inputs"),
        ({"out": model / "model.json", "format": "csv", "overwrite": True}, "one of the inputs"),
        ({"out": "a.csv", "summary": "./a.csv"}, "two outputs"),
        ({"out": "folder.csv"}, "is a directory"),
        ({"out": "a.xlsx"}, "must end in .csv or .parquet"),
        ({"out": "a.csv", "format": "parquet"}, "is named as csv"),
        ({"out": "a.csv", "format": "openface"}, "give `out=` a directory"),
        ({"out": "a", "format": "open-face"}, "did you mean 'openface'"),
        ({"overlay": "a.gif"}, "must end in .mp4"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(model, "list.csv", store="store", **options)
    with pytest.raises(InputError, match="draws on one video"):
        predict(model, [video_path, "other.mp4"], overlay="a.mp4", store="store")
    assert len([*tmp_path.iterdir()]) == 4


def test_predict_replaces_outputs_together_only_with_overwrite(
    predict, model, video_path, manifest_frame, tmp_path
):
    out = tmp_path / "out.csv"
    events = tmp_path / "events.csv"
    other = manifest_frame["path"][10]
    for _ in range(2):
        predict(model, video_path, out)
    before = out.read_bytes()
    with pytest.raises(InputError, match="add `overwrite=True`"):
        predict(model, other, out, events=events)
    assert ([*tmp_path.iterdir()], out.read_bytes()) == ([out], before)
    predict(model, other, out, events=events, overwrite=True)
    assert (len(pd.read_csv(out)), events.exists()) == (40, True)


def test_predict_command_imports_no_heavy_package(model, video_path, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "fera_dist", "predict", model, video_path]
    output = subprocess.run(
        [*command, "--out", "o.csv"], cwd=tmp_path, capture_output=True, text=True
    )
    assert output.returncode == 0, output.stderr[-2000:]
    imported = {line.rpartition("|")[2].strip() for line in output.stderr.splitlines()}
    assert "numba" in imported
    heavy = {"pandas", "matplotlib", "scipy.stats", "scipy.sparse", "cvxpy", "sklearn"}
    assert not imported & {*heavy, "skimage", "pyarrow.parquet"}
