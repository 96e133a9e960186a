"""Label files that cover several videos, subjects or faces, including our own predictions."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from fera_dist.datasets import check_manifest, label_files, load_frame_labels, read_manifest
from fera_dist.errors import InputError
from tests.support.label_files import (
    TIMESTAMPS,
    create_labels,
    read_labels,
    write_blank_video,
    write_manifest,
)

TWO_VIDEOS = ("a.mp4,s01", "b.mp4,s02")
SAME_NAMES = ("x/a.mp4,s01", "y/a.mp4,s02")
EXPECTED = [{"AU12": create_labels((5, 14))}, {"AU12": create_labels((50, 69))}]
EVENT_HEADER = (
    "path,face_id,target,onset,peak,offset,duration,onset_frame,peak_frame,offset_frame,"
    "peak_score,onset_seen,offset_seen"
)


def create_table(column, first, second):
    return f"{column},onset,offset,au\n{first},0.2,0.6,AU12\n{second},2.0,2.8,AU12\n"


def create_event(path, face_id, first, last):
    times = f"{first / 25},{first / 25},{last / 25},{(last + 1 - first) / 25}"
    return f"{path},{face_id},AU12,{times},{first},{first},{last},1.5,1,1"


@pytest.mark.parametrize(
    ("column", "first", "second", "rows"),
    [
        ("path,subject", "a.mp4,s01", "b.mp4,s02", TWO_VIDEOS),
        ("File name", "A.MP4", "./b.mp4", TWO_VIDEOS),
        ("video", "a", "b.mov", TWO_VIDEOS),
        ("path", "C:\\study\\a.mp4", "/old/b.mp4", TWO_VIDEOS),
        ("Participant", "S1", "s02", TWO_VIDEOS),
        ("path", "x\\a.mp4", "D:\\study\\Y\\a.mp4", SAME_NAMES),
        ("path,subject", "a.mp4,s01", "a.mp4,s02", SAME_NAMES),
        ("subject", "s01", "s02", ("a.mp4,s01,left", "a.mp4,s02,right")),
        ("face", "Left", "right", ("a.mp4,s01,left", "a.mp4,s02,right")),
    ],
)
def test_load_frame_labels_shared_table_gives_each_item_its_rows(
    tmp_path, column, first, second, rows
):
    assert_equal(read_labels(tmp_path, create_table(column, first, second), rows=rows), EXPECTED)


def test_load_frame_labels_subset_of_table_ignores_other_directory(tmp_path):
    table = create_table("path", "/old/x/a.mp4", "/old/y/a.mp4")
    assert_equal(read_labels(tmp_path, table, rows=SAME_NAMES[:1]), EXPECTED[:1])


def test_load_frame_labels_two_spellings_of_one_video_are_merged(tmp_path):
    labels = read_labels(tmp_path, create_table("path", "a.mp4", "A.mp4"))
    assert_equal(labels, [{"AU12": create_labels((5, 14), (50, 69))}])


@pytest.mark.parametrize(
    ("table", "rows", "message"),
    [
        (create_table("path", "a.mp4", "c.mp4"), TWO_VIDEOS, "no rows for video 'b.mp4'"),
        (create_table("path", "a.mp4", ""), TWO_VIDEOS, "name it in every row"),
        ("path,onset,offset,au\n", TWO_VIDEOS, "no row names one"),
        (create_table("path", "a.mp4", "a.mp4"), SAME_NAMES, "matches several videos"),
        (create_table("path", "/p/a.mp4", "/q/a.mp4"), TWO_VIDEOS[:1], "could be 'a.mp4'"),
        (create_table("path", "x/a.mp4", "x/a.mp4"), SAME_NAMES, "no rows for video 'y/a.mp4'"),
        (create_table("subject", "s02", "s03"), TWO_VIDEOS[:1], "no rows for subject 's01'"),
        (create_table("subject", "s01", "s02"), ("a.mp4,s01", "b.mp4,s01"), "add a path column"),
        (create_table("subject", "s01", "s02"), ("a.mp4,",), "fill in the item's subject"),
        (create_table("face_id", "1", "2"), TWO_VIDEOS[:1], "no rows for face 0"),
        (create_table("face_id", "0", "1"), ("a.mp4,s01,left",), "which face_id"),
        (create_table("Datei", "a.mp4", "b.mp4"), TWO_VIDEOS[:1], "'Datei' .* rename it to path"),
        (create_table("VP", "s01", "s02"), TWO_VIDEOS, "'VP' .* rename it to subject"),
    ],
)
def test_read_manifest_unassignable_rows_raises(tmp_path, table, rows, message):
    with pytest.raises(InputError, match=message):
        read_manifest(write_manifest(tmp_path, table, rows))


def test_read_manifest_rows_of_existing_namesake_are_not_applied(tmp_path):
    write_blank_video(tmp_path / "y/a.mp4")
    with pytest.raises(InputError, match="no rows for video"):
        read_labels(tmp_path, create_table("path", "y/a.mp4", "y/a.mp4"), rows=SAME_NAMES[:1])


def test_check_manifest_video_without_rows_is_not_counted_as_coded(tmp_path):
    table = create_table("path", "a.mp4", "a.mp4").replace("0.2,0.6", "0,0.04")
    report = check_manifest(write_manifest(tmp_path, table.replace("2.0,2.8", "0,0.1"), TWO_VIDEOS))
    assert report.labels["AU12"].coded_count == 3
    assert any("no rows for video 'b.mp4'" in problem for problem in report.errors)


def test_load_frame_labels_many_items_parses_shared_table_once(tmp_path, monkeypatch):
    parsed_tables = []
    read_interval_table = label_files.read_interval_table

    def record_parse(table, diagnostics):
        parsed_tables.append(table.name)
        return read_interval_table(table, diagnostics)

    monkeypatch.setattr(label_files, "read_interval_table", record_parse)
    indices = range(300)
    for index in indices:
        (tmp_path / f"{index}.mp4").touch()
    lines = [f"{index}.mp4,0,{(index % 50 + 1) / 25},12" for index in indices]
    table = "\n".join(["path,onset,offset,au", *lines])
    labels = read_labels(tmp_path, table, rows=[f"{index}.mp4,s{index}" for index in indices])
    assert [values["AU12"].sum() for values in labels] == [index % 50 + 1 for index in indices]
    assert len(parsed_tables) == 1


def test_load_frame_labels_edited_table_is_read_again(tmp_path):
    (item,) = read_manifest(write_manifest(tmp_path, "onset,offset,au\n0,1,12")).items
    (tmp_path / "labels.csv").write_text("onset,offset,au\n0.2,0.6,12")
    assert_equal(load_frame_labels(item, TIMESTAMPS), EXPECTED[0])


@pytest.mark.parametrize("code_column", ["target", "au"])
def test_load_frame_labels_predicted_events_include_last_frame(tmp_path, code_column):
    events = [("a.mp4", 0, 0, 0), ("a.mp4", 0, 70, 74), ("a.mp4", 1, 20, 30), ("b.mp4", 1, 5, 9)]
    lines = [
        EVENT_HEADER.replace("target", code_column),
        *(create_event(*event) for event in events),
    ]
    expected = [{"AU12": create_labels((0, 0), (70, 74))}, {"AU12": create_labels()}]
    assert_equal(read_labels(tmp_path, "\n".join(lines), rows=TWO_VIDEOS), expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f"{EVENT_HEADER}\n{create_event('a.mp4', 0, 70, 75)}", "offset_frame 75 exceeds"),
        (f"{EVENT_HEADER}\na.mp4,0,AU12,0.2,0.2,1.0,0.4,5,5,14,1,1,1", "not the times of frames"),
        ("target,onset,offset\nAU12,0.2,0.56", "need their columns onset_frame"),
    ],
)
def test_load_frame_labels_inconsistent_events_raises(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path, table)


def test_load_frame_labels_predicted_frames_use_scored_rows_of_primary_face(tmp_path):
    table = """path,subject,image,frame,face_id,timestamp,success,status,AU12_score,AU12_c,AU12_p
a.mp4,s01,,0,1,0,1,ok,2,1,0.9
a.mp4,s01,,1,0,0.04,1,ok,-2,0,0.1
a.mp4,s01,,1,1,0.04,1,ok,2,1,0.9
a.mp4,s01,,2,,0.08,0,no_face,,,
a.mp4,s01,,3,0,0.12,0,no_baseline,0,0,0
sequence,s02,img_0101.png,0,0.0,,1,ok,2,1,0.9
"""
    (tmp_path / "sequence").mkdir()
    labels = read_labels(tmp_path, table, rows=("a.mp4,s01", "sequence,s02"), coded="")
    expected = [create_labels(coded=(1, 1)), create_labels((0, 0), coded=(0, 0))]
    assert_equal(labels, [{"AU12": values} for values in expected])


def test_load_frame_labels_file_column_of_image_names_is_not_a_video_key(tmp_path):
    (labels,) = read_labels(tmp_path, "frame,file,AU12\n0,0.png,0\n1,1.png,1", coded="")
    assert_equal(labels["AU12"][:3], [0, 1, np.nan])


def test_read_manifest_prediction_without_subjects_selects_by_video(tmp_path):
    table = "path,subject,onset,offset,au\na.mp4,s01,0.2,0.6,neutral\nb.mp4,s02,2,2.8,neutral"
    path = write_manifest(tmp_path, table, ("a.mp4,", "b.mp4,"))
    (tmp_path / "b.mp4").unlink()
    first_item, _ = read_manifest(path, training=False, labels=True).items
    assert_equal(load_frame_labels(first_item, TIMESTAMPS), {"neutral": create_labels((5, 14))})
