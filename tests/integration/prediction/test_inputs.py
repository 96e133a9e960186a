"""Each kind of input, and bad ones among good."""

import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fera_dist.datasets.inputs import list_items
from fera_dist.errors import InputError
from fera_dist.faces import Tracker
from fera_dist.media import write_video
from tests.support.scenes import get_scores, read_all_frames, render_expressions


def write_images(directory, frames, name="{:03d}.png"):
    directory.mkdir(parents=True)
    for i, rgb in enumerate(frames):
        Image.fromarray(rgb).save(directory / name.format(i))
    return directory


@pytest.fixture(scope="module")
def photo_directory(tmp_path_factory):
    """Numbered photos of one size, each of another person, all with the face in one place."""
    photos = [render_expressions(11, subject, is_neutral=subject % 2)[-1] for subject in range(6)]
    return write_images(tmp_path_factory.mktemp("photos") / "strangers", photos, "IMG_{:04d}.png")


def test_predict_sequence_equals_its_video(predict, model, video_path, tmp_path):
    directory = write_images(tmp_path / "frames", read_all_frames(video_path), "frame{}.png")
    video = predict(model, video_path).frames
    untimed = predict(model, directory)
    timed = predict(model, pd.DataFrame({"path": [directory], "fps": 25})).frames
    pd.testing.assert_frame_equal(timed.drop(columns=["path", "image"]), video.drop(columns="path"))
    assert timed["image"].tolist() == [f"frame{number}.png" for number in range(60)]
    np.testing.assert_array_equal(get_scores(untimed.frames), get_scores(video))
    assert untimed.frames["timestamp"].isna().all()
    assert untimed.account.startswith("Read 1 image sequence: 60 frames, 5 with no usable face.")


def test_predict_numbered_photos_treats_them_separately(
    predict, static_model, model, photo_directory
):
    together = predict(static_model, photo_directory).frames
    alone = predict(static_model, sorted(photo_directory.iterdir())).frames
    pd.testing.assert_frame_equal(together, alone)
    assert together["frame"].tolist() == [0] * 6
    assert together["AU12_score"][::2].min() > together["AU12_score"][1::2].max()
    with pytest.raises(InputError, match=r"^The model describes movement, and 6 images [^\n]*$"):
        predict(model, photo_directory)


def test_list_items_distinguishes_real_photos_from_frames(real_data_directory, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for i, path in enumerate(sorted((real_data_directory / "london/images").iterdir())[:12]):
        shutil.copy(path, photos / f"{i}.jpg")
    frames = write_images(
        tmp_path / "frames",
        read_all_frames(real_data_directory / "clips/single_face.mp4")[::3],
        "{}.jpg",
    )
    assert [len(list_items([directory], sequences=True)) for directory in (photos, frames)] == [
        12,
        1,
    ]


def test_predict_directory_reads_videos_photos_and_sequences(
    predict, static_model, video_path, tmp_path
):
    frames = read_all_frames(video_path)
    write_images(tmp_path / "all/take", frames[:4])
    shutil.copy(video_path, tmp_path / "all/a, b.mkv")
    Image.fromarray(frames[0]).save(tmp_path / "all/portrait.jpg")
    Image.fromarray(frames[50]).save(tmp_path / "all/nobody.jpg")
    summary = predict(static_model, tmp_path / "all", tmp_path / "out.csv").summary
    names = [str(tmp_path / "all" / n) for n in ("a, b.mkv", "nobody.jpg", "portrait.jpg", "take")]
    assert summary["path"].tolist() == pd.read_csv(tmp_path / "out.csv")["path"].unique().tolist()
    assert summary["path"].tolist() == names
    assert summary["frames_scored"].tolist() == [55, 0, 1, 4]
    assert summary.iloc[1].filter(regex="face_id|AU").isna().all()


def test_predict_aligned_faces_uses_whole_image(predict, static_model, model, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype=np.uint8)
    manifest = pd.DataFrame({"path": [write_images(tmp_path / "noise", noise)], "face": "aligned"})
    frames = predict(static_model, manifest, tmp_path / "of", format="openface").frames
    assert frames[["success", "box_width"]].to_numpy().tolist() == [[1, 64]] * 3
    written = pd.read_csv(tmp_path / "of/noise.csv")
    assert [*written][4:] == ["success", "AU12_c", "AU25_c"]
    with pytest.raises(InputError, match="shape needs landmarks"):
        predict(model, manifest)


def test_predict_with_tracker_landmarks_equals_tracking(predict, model, video_path, tmp_path):
    tracker = Tracker()
    meshes = {
        i: faces[0].landmarks
        for i, rgb in enumerate(read_all_frames(video_path))
        if (faces := tracker.push(rgb))
    }
    names = [f"{axis}_{point}" for point in range(468) for axis in "xyz"]
    table = pd.DataFrame(np.reshape([*meshes.values()], (-1, 1404)), [*meshes], names, float)
    table.to_csv(tmp_path / "mesh.csv", index_label="frame")
    from_landmarks = predict(
        model, pd.DataFrame({"path": [video_path], "landmarks": tmp_path / "mesh.csv"})
    )
    np.testing.assert_allclose(
        get_scores(from_landmarks.frames), get_scores(predict(model, video_path).frames), atol=1e-6
    )


def test_predict_with_openface_file_as_landmarks_keeps_points(
    predict, static_model, model, video_path, tmp_path
):
    tracked = predict(static_model, video_path, tmp_path, format="openface").frames
    manifest = pd.DataFrame({"path": [video_path], "landmarks": tmp_path / "clip.csv"})
    from_landmarks = predict(static_model, manifest, tmp_path / "again", format="openface").frames
    assert from_landmarks["success"].equals(tracked["success"])
    first, again = (pd.read_csv(tmp_path / name) for name in ("clip.csv", "again/clip.csv"))
    pd.testing.assert_frame_equal(again.filter(regex="^(pose|x|y)_"), first.filter(regex="^[xy]_"))
    with pytest.raises(InputError, match=r"clip\.mkv: .*some faces have fewer"):
        predict(model, manifest)
    with pytest.raises(InputError, match="is one of the inputs"):
        predict(static_model, manifest, tmp_path, format="openface", overwrite=True)


def test_predict_with_own_features_scores_them(train_model, predict, manifest_frame, tmp_path):
    generator = np.random.default_rng(0)
    manifest = manifest_frame.copy()
    manifest["feature_net"] = [tmp_path / f"{i}.npy" for i in range(len(manifest_frame))]
    for labels, path in zip(manifest_frame["labels"], manifest["feature_net"], strict=True):
        np.save(path, pd.read_csv(labels)[["AU12", "AU25"]] + generator.normal(0, 0.1, (40, 2)))
    feature = {"kind": "own", "name": "net"}
    run = train_model(train={"own": manifest[:10]}, features=[feature], smoothing=[0])

    features = np.repeat([[1.0, 0], [0, 1], [np.nan, 0], [1, 1]], 10, 0)
    np.save(tmp_path / "10.npy", features)
    np.save(tmp_path / "11.npy", np.zeros((40, 3)))
    with pytest.warns(UserWarning, match="2 inputs not scored"):
        predicted = predict(run, [manifest[10:], manifest_frame["path"][0]])
    features[20:30] = np.nan
    np.testing.assert_array_equal(predicted.frames[["AU12_c", "AU25_c"]], features)
    assert set(predicted.frames["status"][20:30]) == {"no_features"}
    assert "has 3 values a frame" in predicted.failures[manifest_frame["path"][11]]
    assert "feature_net" in predicted.failures[manifest_frame["path"][0]]


def test_predict_command_with_invalid_files_scores_the_others(
    run_fera, predict, model, video_path, shared_store, tmp_path
):
    write_video(tmp_path / "whole.mkv", render_expressions(30), 25)
    content = (tmp_path / "whole.mkv").read_bytes()
    (tmp_path / "cut.mkv").write_bytes(content[: len(content) * 2 // 3])
    Image.fromarray(render_expressions(1)[0]).save(tmp_path / "photo.jpg")
    (tmp_path / "empty").mkdir()
    bad = ["missing.mp4", "cut.mkv", "photo.jpg", "empty", "missing.csv"]
    options = "--out", "out.csv", "--store", shared_store, "--workers", 1
    output = run_fera("predict", model, *bad[:2], video_path, *bad[2:], *options, cwd=tmp_path)
    assert output.returncode == 1
    assert output.stdout.splitlines() == [
        "Read 1 video: 60 frames, 5 with no usable face. 5 inputs could not be scored.",
        "Wrote out.csv.",
    ]
    errors = [line for line in output.stderr.splitlines() if line.startswith("Error: ")]
    assert len(errors) == 5
    assert all(any(name in line for line in errors) for name in bad)
    expected = predict(model, video_path).frames
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, check_dtype=False)


def test_predict_with_failure_shows_it_in_repr_and_html(predict, model, video_path, tmp_path):
    with pytest.warns(UserWarning, match="1 input not scored"):
        predicted = predict(SimpleNamespace(model=model), (p for p in (video_path, "<b>gone.mp4")))
    assert [*predicted.failures] == ["<b>gone.mp4"]
    assert "FAILED" in repr(predicted)
    assert "&lt;b&gt;gone.mp4" in predicted._repr_html_()
    with pytest.raises(InputError, match="does not exist"):
        predicted.plot("<b>gone.mp4")
    with pytest.raises(InputError, match="does not exist"):
        predict(model, "gone.mp4", tmp_path / "out.csv")
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "nothing to score"),
        (np.zeros((2, 9, 9, 3), np.uint8), {}, "use fera_dist.Stream"),
        ("a.mp4", {"event": "e.csv"}, "did you mean 'events'"),
        ("a.mp4", {"format": "parquet"}, "give `out=` too"),
    ],
)
def test_predict_with_invalid_arguments_raises(predict, model, inputs, options, message):
    with pytest.raises(InputError, match=message):
        predict(model, inputs, **options)
