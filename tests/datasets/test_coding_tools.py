"""ELAN documents, and the exports of BORIS, ELAN and Datavyu."""

import pytest
from numpy.testing import assert_equal

from fera_dist.errors import InputError
from tests.support.database_trees import build_elan_document
from tests.support.label_files import (
    create_labels,
    create_media_descriptor,
    read_labels,
    write_blank_video,
)

EVENTS = [("AU12", 0.4, 1.2), ("AU12", 2.4, 2.8), ("AU04", 1.0, 2.0)]
EXPECTED = [{"AU04": create_labels((25, 49)), "AU12": create_labels((10, 29), (60, 69))}]
BORIS_HEADER = (
    "Observation id,Source,Time offset (s),Subject,Behavior,Modifier #1,Behavior type,Start (s),"
    "Stop (s),Media file name\n"
)
TIME_FORMATTERS = {
    "clock": lambda seconds: f"00:00:{seconds:06.3f}",
    "seconds": lambda seconds: f"{seconds:.1f}",
    "milliseconds": lambda seconds: str(round(seconds * 1000)),
}


def create_reference_tier(name, *attributes):
    annotations = "".join(
        f"<ANNOTATION><REF_ANNOTATION {text}><ANNOTATION_VALUE/></REF_ANNOTATION></ANNOTATION>"
        for text in attributes
    )
    return f'<TIER TIER_ID="{name}">{annotations}</TIER>'


def append_tiers(document, *tiers):
    return document.replace("</ANNOTATION_DOCUMENT>", "".join(tiers) + "</ANNOTATION_DOCUMENT>")


@pytest.mark.parametrize(("yes", "no"), [("yes", "no"), ("TRUE", "False"), ("y", "n"), ("", "0")])
def test_read_elan_negative_flag_value_is_not_set(tmp_path, yes, no):
    tiers = {
        "AU12": [(400, 800, yes), (800, 1000, no)],
        "coded": [(0, 2000, yes), (2000, 3000, no)],
        "speech": [(0, 1000, no), (1000, 2000, yes)],
        "neutral": [(0, 400, yes), (400, 2000, no)],
    }
    ranges = {"AU12": (10, 19), "speech": (25, 49), "neutral": (0, 9)}
    expected = {name: create_labels(frames, coded=(0, 49)) for name, frames in ranges.items()}
    assert_equal(
        read_labels(tmp_path, build_elan_document(tiers), name="a.eaf", coded=""), [expected]
    )


@pytest.mark.parametrize("column", ["intensity", "value"])
def test_read_interval_table_negative_value_is_not_set(tmp_path, column):
    rows = "0,3,coded,yes\n2,3,coded,no\n0,1,speech,0\n1,2,speech,1\n0,1,12,yes\n1,2,12,No"
    ranges = {"AU12": (0, 24), "speech": (25, 49)}
    expected = {name: create_labels(frames, coded=(0, 49)) for name, frames in ranges.items()}
    assert_equal(read_labels(tmp_path, f"onset,offset,au,{column}\n{rows}", coded=""), [expected])


@pytest.mark.parametrize(
    ("name", "audio_start_ms"), [("a.mov", 0), ("a.mkv", 0), ("a.mov", None), ("a.mkv", None)]
)
def test_read_elan_delayed_video_uses_container_clock(tmp_path, name, audio_start_ms):
    write_blank_video(tmp_path / name, 500, audio_start_ms)
    document = build_elan_document({"AU12": [(1000, 2000, "yes")]})
    labels = read_labels(tmp_path, document, rows=[f"{name},s01"], name="a.eaf", coded="0-2")
    assert_equal(labels, [{"AU12": create_labels((13, 37), coded=(0, 49))}])


def test_read_elan_delayed_video_with_time_origin_shifts_coded_tier(tmp_path):
    write_blank_video(tmp_path / "a.mov", 500, 0)
    document = build_elan_document(
        {"AU12": [(800, 1800, "")], "coded": [(0, 2300, "")]}, create_media_descriptor("a.mov", 200)
    )
    labels = read_labels(tmp_path, document, rows=["a.mov,s01"], name="a.eaf", coded="")
    assert_equal(labels, [{"AU12": create_labels((13, 37), coded=(0, 49))}])


def test_read_elan_transport_stream_counts_from_its_start(tmp_path):
    write_blank_video(tmp_path / "a.ts", 8000, codec="mpeg2video", frame_count=75)
    document = build_elan_document({"AU12": [(1000, 2000, "")]})
    labels = read_labels(tmp_path, document, rows=["a.ts,s01"], name="a.eaf")
    assert_equal(labels, [{"AU12": create_labels((25, 49))}])


def test_read_elan_nested_reference_tier_inherits_times(tmp_path):
    document = append_tiers(
        build_elan_document({"event": [(1000, 2000, "e1")]}),
        create_reference_tier("region", 'ANNOTATION_ID="r1" ANNOTATION_REF="a0"'),
        create_reference_tier("AU12", 'ANNOTATION_ID="r2" ANNOTATION_REF="r1"'),
    )
    assert_equal(read_labels(tmp_path, document, name="a.eaf"), [{"AU12": create_labels((25, 49))}])


def test_read_elan_tiers_of_two_participants_selects_subject(tmp_path):
    document = build_elan_document({"AU12": [(1000, 2000, "")], "AU4": [(0, 400, "")]})
    document = document.replace('"AU12"', '"AU12" PARTICIPANT="s01"')
    document = document.replace('"AU4"', '"AU4" PARTICIPANT="mother"')
    assert_equal(read_labels(tmp_path, document, name="a.eaf"), [{"AU12": create_labels((25, 49))}])


SUBDIVIDED_DOCUMENT = append_tiers(
    build_elan_document({"event": [(1000, 2000, "")]}),
    create_reference_tier(
        "phase",
        'ANNOTATION_ID="r1" ANNOTATION_REF="a0"',
        'ANNOTATION_ID="r2" ANNOTATION_REF="a0" PREVIOUS_ANNOTATION="r1"',
    ),
    create_reference_tier("AU12", 'ANNOTATION_ID="r3" ANNOTATION_REF="r1"'),
)
CYCLIC_DOCUMENT = append_tiers(
    build_elan_document({}), create_reference_tier("AU12", 'ANNOTATION_ID="r" ANNOTATION_REF="r"')
)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (SUBDIVIDED_DOCUMENT, "no times of its own"),
        (CYCLIC_DOCUMENT, "no times of its own"),
        (
            build_elan_document({"AU12": [], "neutral": [(0, 400, "nein")]}),
            "'nein' is not a value of neutral",
        ),
        (
            build_elan_document({"speech": [(0, 400, "no"), (400, 800, "thanks")]}),
            "could be a spoken word",
        ),
        (build_elan_document({"AU14_R": []}), "'AU14_R' could be the right side"),
        (
            build_elan_document({"AU12": []}, create_media_descriptor("b.mp4", 0)),
            "another video of the manifest",
        ),
    ],
)
def test_read_elan_ambiguous_document_raises(tmp_path, document, message):
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path, document, rows=("a.mp4,s01", "b.mp4,s02"), name="a.eaf")


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_read_boris_version_7_selects_subject(tmp_path, delimiter):
    lines = ["Observation id,Media file,Subject,Behavior,Modifiers,Start (s),Stop (s)"]
    lines += [f"o1,C:/study/a.mp4,s01,{au},None,{start},{stop}" for au, start, stop in EVENTS]
    lines += ["o1,C:/study/a.mp4,s02,AU12,,1.6,2", "o1,C:/study/a.mp4,s01,gaze,away,0,0"]
    assert_equal(read_labels(tmp_path, "\n".join(lines).replace(",", delimiter)), EXPECTED)


def test_read_boris_version_8_subtracts_time_offset_and_reads_modifier(tmp_path):
    row = "o1,player #1:a.mp4,60,No focal subject,L12,C,STATE,60.4,61.2,a.mp4"
    expected = {"AU12": create_labels((10, 29)), "AU12_r": create_labels((10, 29), value=3)}
    assert_equal(read_labels(tmp_path, BORIS_HEADER + row), [expected])


@pytest.mark.parametrize("participant", [[], [""], ["s01"], ["1"]])
@pytest.mark.parametrize("value", ["x", "", "1", "onset"])
@pytest.mark.parametrize(
    "formats", ["clock seconds", "clock", "seconds", "milliseconds", "clock seconds milliseconds"]
)
def test_read_elan_text_any_layout_gives_same_labels(tmp_path, participant, value, formats):
    lines = []
    for au, start, stop in EVENTS:
        times = [
            TIME_FORMATTERS[name](time)
            for time in (start, stop, stop - start)
            for name in formats.split()
        ]
        lines.append("\t".join([au, *participant, *times, value]))
    assert_equal(read_labels(tmp_path, "\n".join(lines), name="export.txt"), EXPECTED)


def test_read_elan_text_several_documents_selects_by_file_name(tmp_path):
    text = "AU12\t\t0.2\t0.6\t0.4\tx\ta.eaf\nAU12\t\t2.0\t2.8\t0.8\tx\tb.eaf"
    labels = read_labels(tmp_path, text, rows=("a.mp4,s01", "b.mp4,s02"))
    assert_equal(labels, [{"AU12": create_labels((5, 14))}, {"AU12": create_labels((50, 69))}])


@pytest.mark.parametrize(
    "text",
    [
        "AU04.ordinal,AU04.onset,AU04.offset,AU04.code01,AU12.ordinal,AU12.onset,AU12.offset,"
        "AU12.seen,\n0,1000,2000,<code01>,0,400,1200,y,\n,,,,1,2400,2800,1,\n,,,,2,0,400,n,",
        "face.ordinal,face.onset,face.offset,face.au\n0,400,1200,12\n1,1000,2000,4\n2,2400,2800,12",
        "face.onset,face.offset,face.AU4,face.AU12\n00:00:00:400,00:00:01:200,0,1\n1000,2000,1,0\n"
        "2400,2800,0,1",
    ],
)
def test_read_datavyu_any_code_names_gives_same_labels(tmp_path, text):
    assert_equal(read_labels(tmp_path, text), EXPECTED)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Time,Subject,Behavior,Status\n0.4,s01,AU12,START", "as aggregated events"),
        (BORIS_HEADER + "o1,,0,s01,AU12,,POINT,1,1,a.mp4", "point event"),
        (BORIS_HEADER + "o1,,0,s02,AU12,,STATE,1,2,a.mp4", "no rows for subject 's01'"),
        (BORIS_HEADER + "o1,,0,s01,AU12,unsure,STATE,1,2,a.mp4", "'unsure' is not a known value"),
        (BORIS_HEADER + "o1,player #1:z.mp4;a.mp4,0,s01,AU12,,STATE,1,2,a.mp4", "in sequence"),
        (
            BORIS_HEADER + "o1,,0,s01,AU12,,STATE,1,2,a.mp4\no2,,0,s01,AU12,,STATE,1,2,a.mp4",
            "'o1' and 'o2' code the same video",
        ),
        ("AU12\t\t0.4\t0.8\tx", "begin time, end time and duration"),
        ("AU12\t\tn/a\t1.2\t0.8\tx\nAU4\t\t0.4\t1.2\t0.8\tx", "line 1: .* not a row of an ELAN"),
        ("child_AU12\t\t0.4\t1.2\t0.8\tx\nAU4\t\t0.4\t1.2\t0.8\tx", "'child_AU12' looks like"),
        ("AU12\t\t1\t2\t1\tx", "seconds or milliseconds"),
        ('"#file:///a.mp4 -- offset: 200"\n\nAU12\t\t0.4\t1.2\t0.8\tx', "offset 200 ms"),
        (
            "Begin Time - ss.msec\tEnd Time - ss.msec\tAU12\n0.4\t1.2\tx",
            "column for each ELAN tier",
        ),
        ("AU12.onset,AU12.offset,AU12.code01\n400,0,1", "must come after"),
        ("AU12.onset,AU12.offset,AU12.code01\n0.4,1.2,1", "whole number of milliseconds"),
    ],
)
def test_read_manifest_ambiguous_export_raises(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(tmp_path, text)
