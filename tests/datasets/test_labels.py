"""Per-frame tables, interval tables and ELAN files of a single video."""

import datetime

import numpy as np
import openpyxl
import pytest
from numpy.testing import assert_equal

from fera_dist.datasets import load_frame_labels, read_manifest
from fera_dist.errors import InputError
from tests.support.database_trees import build_elan_document
from tests.support.label_files import create_media_descriptor, write_blank_video

NAN = np.nan
TIMESTAMPS = np.arange(6) / 10


@pytest.fixture
def load_labels(tmp_path):
    """Return a function that writes a label file and a manifest row, and loads the labels."""

    def load_labels(text, name="l.csv", timestamps=TIMESTAMPS, **cells):
        write_blank_video(tmp_path / "a.mp4")
        if text is not None:
            (tmp_path / name).write_text(text)
        row = {"path": "a.mp4", "subject": "s", "labels": name, **cells}
        (tmp_path / "m.csv").write_text("\t".join(row) + "\n" + "\t".join(row.values()))
        labels = load_frame_labels(read_manifest(tmp_path / "m.csv").items[0], timestamps)
        assert all(values.dtype == np.float32 for values in labels.values())
        return labels

    return load_labels


def test_load_frame_labels_unordered_rows_are_indexed_by_frame(load_labels):
    labels = load_labels(
        "Frame;au 1;AU1_r;Speech\n3;1;2,5;yes\n2;0;;0\n5;;0\n", AU4="1", neutral="1"
    )
    expected = {
        "AU01": [NAN, NAN, 0, 1, NAN, NAN],
        "AU01_r": [NAN, NAN, NAN, 2.5, NAN, 0],
        "AU04": [1] * 6,
    }
    assert_equal(labels, expected | {"speech": [NAN, NAN, 0, 1, NAN, NAN], "neutral": [1] * 6})


def test_load_frame_labels_facs_column_marks_unlisted_aus_absent(load_labels):
    labels = load_labels("frame,facs\n0,0\n1,12\n2,\n3,4+12C\n")
    expected = {"AU04": [0, 0, NAN, 1, NAN, NAN], "AU12": [0, 1, NAN, 1, NAN, NAN]}
    assert_equal(labels, expected | {"AU12_r": [0, NAN, NAN, 3, NAN, NAN]})


def test_load_frame_labels_item_value_fills_uncoded_frames_or_conflicts(load_labels):
    assert_equal(load_labels("frame,AU1\n0,1\n", AU1="1"), {"AU01": [1] * 6})
    with pytest.raises(InputError, match=r"AU01 is given as 1, and by .* as 0 at frame 2"):
        load_labels("frame,AU1\n0,1\n2,0\n", AU1="1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("frame,AU1\n1,0\n2,1", "line 2: the frames seem to count from 1"),
        ("frame,AU1\n0,0\n6,1", "line 3: frame 6 is past the end"),
        ("frame,AU1\n0,0\n0,1", "line 3: frame 0 is also on line 2"),
        ("frame,AU1\n0,0\n,1", "line 3, column frame"),
        ("frame,AU1\n0,0\n2.000,1", "ambiguous"),
        ("frame,AU1\n0,9", "'9' is not 0 or 1"),
        ("frame,AU1_r\n0,-1", "from 0 to 5"),
        ("frame,smile\n0,1", "no label column"),
        ("frame,AU1\n", "no rows"),
        ("onset,offset,au\n0,0.1,12", "which spans of the video were coded"),
        ("onset,offset,au\n0,0.5,coded\n100,300,12", "line 3: the time 300 s is past the end"),
        ("onset,offset,au\n0,0.5,coded\n0.3,0.2,12", "must come after"),
        ("onset,offset,au,intensity\n0,0.5,12B,C", "contradicts"),
    ],
)
def test_load_frame_labels_invalid_table_raises(text, message, load_labels):
    with pytest.raises(InputError, match=message):
        load_labels(text)


def test_load_frame_labels_intervals_are_zero_inside_coded_spans_and_nan_outside(load_labels):
    table = "onset,offset,AU,intensity\n0.1,0.3,AU12,B\n0.2,0:00.5,R12,4\n0,0.1,speech,\n"
    labels = load_labels(table, coded="0-0,3; 0.4-0.6", coded_aus="4+12")
    expected = {"AU04": [0, 0, 0, NAN, 0, 0], "AU12": [0, 1, 1, NAN, 1, 0]}
    assert_equal(
        labels, expected | {"AU12_r": [0, 2, 4, NAN, 4, 0], "speech": [1, 0, 0, NAN, 0, 0]}
    )


def test_load_frame_labels_variable_frame_rate_tolerates_millisecond_rounding(load_labels):
    timestamps = np.array([0, 2 / 30, 4 / 30, 1, 1.1])
    labels = load_labels("onset,offset,au\n0.067,1,1", timestamps=timestamps, coded="all")
    assert_equal(labels, {"AU01": [0, 1, 1, 0, 0]})


def test_load_frame_labels_au_named_only_by_other_item_is_absent(tmp_path):
    for name, rows in (("a", "0,0.1,12"), ("b", "")):
        (tmp_path / f"{name}.mp4").touch()
        (tmp_path / f"{name}.csv").write_text(f"onset,offset,au\n{rows}")
    (tmp_path / "m.csv").write_text(
        "path,subject,labels,coded\na.mp4,s,a.csv,all\nb.mp4,t,b.csv,all"
    )
    assert_equal(
        load_frame_labels(read_manifest(tmp_path / "m.csv").items[1], TIMESTAMPS), {"AU12": [0] * 6}
    )


def test_read_manifest_intervals_without_timed_media_raises(load_labels, tmp_path):
    (tmp_path / "images").mkdir()
    for path, message in (("images", "fill in fps"), ("a" * 300, "does not exist")):
        with pytest.raises(InputError, match=message):
            load_labels("onset,offset,au\n0,0.1,12", path=path, coded="all")


def test_load_frame_labels_workbook_time_cells_are_seconds(load_labels, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Onset", "Offset", "FACS"])
    workbook.active.append([datetime.time(0, 0, 0, 200_000), 0.4, 12])
    workbook.save(tmp_path / "l.xlsx")
    assert_equal(load_labels(None, "l.xlsx", coded="all"), {"AU12": [0, 0, 1, 1, 0, 0]})


def test_read_elan_several_media_uses_origin_of_item_video(load_labels):
    media = (
        create_media_descriptor("side.mp4", 0)
        + create_media_descriptor("a.mp4", 200)
        + create_media_descriptor("a.wav", 50, "audio/x-wav")
    )
    tiers = {"au 12": [(100, 200, "C")], "AU4": [], "coded": [(0, 300, "")], "words": [(0, 9, "?")]}
    expected = {"AU04": [NAN, NAN, 0, 0, 0, NAN], "AU12": [NAN, NAN, 0, 1, 0, NAN]}
    assert_equal(
        load_labels(build_elan_document(tiers, media), "l.eaf"),
        expected | {"AU12_r": [NAN, NAN, 0, 3, 0, NAN]},
    )


def test_read_elan_renamed_video_adds_note(load_labels, tmp_path):
    document = build_elan_document({"AU1": [(0, 100, "")]}, create_media_descriptor("old.mp4", 100))
    assert_equal(load_labels(document, "l.eaf", coded="all"), {"AU01": [0, 1, 0, 0, 0, 0]})
    assert "another name than a.mp4" in read_manifest(tmp_path / "m.csv").notes[0]


def test_read_elan_dependent_intensity_tier_inherits_times_of_facs_tier(load_labels):
    dependent_tier = (
        '<TIER TIER_ID="AU2 intensity"><ANNOTATION><REF_ANNOTATION ANNOTATION_ID="r" '
        'ANNOTATION_REF="a0"><ANNOTATION_VALUE>5</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>'
        "</TIER></ANNOTATION_DOCUMENT>"
    )
    document = build_elan_document({"FACS": [(0, 200, "1+2")]}).replace(
        "</ANNOTATION_DOCUMENT>", dependent_tier
    )
    is_active = np.array([1, 1, 0, 0, 0, 0])
    assert_equal(
        load_labels(document, "l.eaf", coded="all"),
        {"AU01": is_active, "AU02": is_active, "AU02_r": 5 * is_active},
    )


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            build_elan_document({"AU1": [(0, 100, "?")]}),
            "tier 'AU1', annotation 'a0': '\\?' is not a known value",
        ),
        (build_elan_document({"AU1": [(0, "", "")]}), "no times of its own"),
        (build_elan_document({"AU1": [], "AU01": []}), "two tiers"),
        (build_elan_document({"AU1": [], "AU12 left": []}), "mistyped"),
        (build_elan_document({"words": []}), "no tier named"),
        (build_elan_document({"AU1": [], "coded": [(0, 100, "")]}), "keep one"),
        (
            build_elan_document(
                {"AU1": []},
                create_media_descriptor("x.mp4", 0) + create_media_descriptor("y.mp4", 9),
            ),
            "different time origins",
        ),
        (
            build_elan_document({"AU1": []}).replace("milliseconds", "PAL-frames"),
            "only milliseconds",
        ),
        (build_elan_document({"AU1": []})[:-5], "not well-formed"),
        ("<html/>", "not an ELAN document"),
    ],
)
def test_read_elan_invalid_document_raises(document, message, load_labels):
    with pytest.raises(InputError, match=message):
        load_labels(document, "l.eaf", coded="all")
