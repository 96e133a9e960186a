"""Scores through the whole product: a run's, a prediction's, and those of videos with gaps."""

import numpy as np
import pandas as pd
import pytest

from fera_dist.faces import face, tracker
from fera_dist.model import scoring
from fera_dist.stages import inference
from tests.support import scenes
from tests.support.scenes import get_scores, render_expressions, write_lossless_video


def assert_equals_run(predicted, run):
    expected = pd.read_csv(run / "predictions.csv").query("dataset == 'held'")
    expected = expected.drop(columns=["dataset", "fold"]).reset_index(drop=True)
    assert expected["AU12_score"].nunique() > 500
    pd.testing.assert_frame_equal(predicted.frames, expected, check_dtype=False, atol=2e-5)


@pytest.mark.parametrize("baseline", ["none", "subject", "neutral"])
def test_predict_equals_test_scores_of_run(predict, run_with_baseline, test_manifest, baseline):
    predicted = predict(run_with_baseline(baseline), test_manifest)
    assert_equals_run(predicted, run_with_baseline(baseline))
    other = predicted.frames.query("face_id == 1 and status in ['ok', 'no_baseline']")
    assert set(other["status"]) == {"no_baseline" if baseline == "neutral" else "ok"}


def test_predict_with_lookup_tables_equals_tiles(
    predict, run_with_baseline, test_manifest, monkeypatch
):
    run = run_with_baseline("subject")
    built = []
    table_class = scoring.BinTables
    monkeypatch.setattr(inference, "MIN_FRAMES_FOR_TABLES", 0)
    monkeypatch.setattr(scoring, "_SAMPLES_PER_LOOKUP", 0)
    monkeypatch.setattr(
        scoring, "BinTables", lambda *arguments: built.append(1) or table_class(*arguments)
    )
    assert_equals_run(predict(run, test_manifest), run)
    assert built == [1]


def test_predict_two_faces_keeps_ids_and_skips_unusable_frames(predict, model, two_face_video):
    frames = predict(model, two_face_video).frames
    faces = frames[frames["success"] == 1]
    assert ((faces["box_x"] > scenes.SIDE) == (faces["face_id"] == 0)).all()  # the larger is 0
    for face_id, unusable in enumerate((scenes.RIGHT_ABSENT_FRAMES, scenes.LEFT_OCCLUDED_FRAMES)):
        scored = set(faces[faces["face_id"] == face_id]["frame"])
        assert not scored & {*unusable, *scenes.DARK_FRAMES}
        assert len(scored) >= scenes.FRAME_COUNT - len(unusable) - len(scenes.DARK_FRAMES) - 8
        assert {0 if face_id else 40, 204, 205, 210, 505, 514, 539} <= scored
    assert frames[frames["success"] == 0].filter(regex="^AU").isna().all(axis=None)
    assert not np.isnan(get_scores(faces)).any()
    assert frames.query("status == 'no_face'")["frame"].tolist() == scenes.DARK_FRAMES


def test_predict_with_face_column_selects_primary_face(predict, model, two_face_video):
    both = pd.DataFrame(
        {"path": [two_face_video] * 2, "subject": ["a", "b"], "face": ["left", "right"]}
    )
    main = predict(model, both).frames.query("face_id == 0")
    assert ((main["box_x"] > scenes.SIDE) == (main["subject"] == "b")).all()


def test_run_with_face_column_trains_on_that_face(train_model, predict, video_path, tmp_path):
    """The labels describe the small face. The large one does the opposite."""
    smiles = np.arange(40) // 10 % 2
    labels = tmp_path / "labels.csv"
    pd.DataFrame({"frame": range(40), "AU12": smiles}).to_csv(labels, index=False)
    rows = []
    for subject in range(4):
        frames = np.full((40, 176, 352, 3), 110, np.uint8)
        for region, side, is_smiling in (
            (np.s_[:144, :144], 144, smiles),
            (np.s_[:, 176:], 176, 1 - smiles),
        ):
            drawn = scenes.render_frames(
                scenes.SyntheticSubject(subject), {"AU12": 5 * is_smiling}, (side, side)
            )
            frames[(slice(None), *region)] = [*drawn]
        rows.append(
            (write_lossless_video(tmp_path / f"{subject}.mkv", frames), subject, labels, "left")
        )
    pairs = pd.DataFrame(rows, columns=["path", "subject", "labels", "face"])
    score = predict(train_model(train={"pairs": pairs}, targets=["AU12"]), video_path).frames[
        "AU12_score"
    ]
    assert score[7:14].min() > score[24:37].max()


@pytest.mark.parametrize("between", ["nothing", "gone", "covered", "turned", "jump"])
def test_predict_with_gap_reads_nothing_across_it(predict, model, tmp_path, monkeypatch, between):
    """Two clips differ only from frame 15 on, which shows before then unless a gap intervenes."""
    times = (np.arange(26) + 25 * (between == "jump") * (np.arange(26) >= 15)) / 25
    if between == "turned":  # generated faces cannot turn, so a marked frame is said to
        advance = tracker._TrackerState.process_frame
        turned = []

        def process_and_mark(scene, rgb, frame):
            turned[:] = [rgb[:8, :8].max() < 10]
            advance(scene, rgb, frame)

        def classify_status(*arguments):
            return (
                face.STATUSES.index("turned_away")
                if turned[0]
                else face.classify_face_status(*arguments)
            )

        monkeypatch.setattr(tracker._TrackerState, "process_frame", process_and_mark)
        monkeypatch.setattr(tracker, "classify_face_status", classify_status)
    hidden = {"gone": np.s_[14], "covered": np.s_[14, 95:135, 55:125], "turned": np.s_[14, :9, :9]}
    tables = []
    for still in (False, True):
        frames = np.concatenate(
            [render_expressions(15), render_expressions(26, is_neutral=still)[15:]]
        )
        frames[hidden.get(between, np.s_[:0])] = 0
        path = write_lossless_video(tmp_path / f"{still}.mkv", frames, timestamps=times)
        tables.append(predict(model, path).frames)
    first, second = map(get_scores, tables)
    assert np.isnan(first).any(1).nonzero()[0].tolist() == [14] * (between in hidden)
    assert np.abs(first[22:] - second[22:]).max() > 0.1
    assert np.array_equal(first[:15], second[:15], equal_nan=True) == (between != "nothing")
    assert (between == "turned") == (tables[0]["status"][14] == "turned_away")


def test_predict_at_60_fps_approximates_30_fps(predict, model, tmp_path):
    frames = render_expressions(120, rate=60)
    fast = predict(model, write_lossless_video(tmp_path / "60.mkv", frames, 60)).frames
    usual = predict(model, write_lossless_video(tmp_path / "30.mkv", frames[::2], 30)).frames
    assert len(fast) == 120
    np.testing.assert_allclose(fast["timestamp"][::2], usual["timestamp"], atol=1e-3)
    change = np.abs(get_scores(fast)[::2] - get_scores(usual))
    assert change.mean() < 0.03 * np.ptp(get_scores(usual))


def test_predict_aligned_at_60_fps_equals_30_fps(train_model, predict, tmp_path):
    frames = render_expressions(41, rate=60)
    run = train_model(features=["lbp-top"], smoothing=[0], rate=30)
    paths = (
        write_lossless_video(tmp_path / "60.mkv", frames, 60),
        write_lossless_video(tmp_path / "30.mkv", frames[::2], 30),
    )
    actual = get_scores(predict(run, pd.DataFrame({"path": paths, "face": "aligned"})).frames)
    assert len(np.unique(actual[41:, 0])) > 15
    np.testing.assert_allclose(actual[:41:2], actual[41:], atol=1e-6)


def test_predict_with_baseline_pools_items_of_subject(predict, run_with_baseline, manifest_frame):
    run = run_with_baseline("subject")
    two = manifest_frame[10:][["path", "subject"]]
    pooled = predict(run, two).frames
    apart = predict(run, two["path"]).frames
    shift = get_scores(pooled) - get_scores(apart)
    assert np.abs(shift).max() > 0.01
    np.testing.assert_allclose(shift[:40], shift[:1].repeat(40, 0), atol=1e-5)


def test_predict_without_references_fails_only_that_subject(
    predict, run_with_baseline, manifest_frame, tmp_path
):
    brief = write_lossless_video(tmp_path / "brief.mkv", render_expressions(10))
    for baseline, cause in (("subject", "needs 32 frames"), ("neutral", "needs a neutral face")):
        with pytest.warns(UserWarning, match=cause):
            predicted = predict(run_with_baseline(baseline), [manifest_frame[10:], brief])
        assert [*predicted.failures] == [str(brief)]
        assert predicted.frames["success"].tolist() == [1] * 80


def test_predict_with_neutral_item_uses_it_for_whole_subject(
    predict, run_with_baseline, video_path, tmp_path
):
    neutral_video = write_lossless_video(
        tmp_path / "rest.mkv", render_expressions(8, is_neutral=True)
    )
    manifest = pd.DataFrame(
        {"path": [neutral_video, video_path], "subject": "one", "neutral": [1, 0]}
    )
    predicted = predict(run_with_baseline("neutral"), manifest)
    actual = get_scores(predicted.frames)
    svms = predicted.description.machines
    np.testing.assert_allclose(actual[:8].mean(0), [m.intercept for m in svms], atol=0.01)
    assert actual[8 + 7 : 8 + 14, 0].min() > actual[:8, 0].max()
