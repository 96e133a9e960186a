"""Generated inputs against literal answers, and corrupt inputs, which may raise only InputError.

FERA_FUZZ=5000 runs that many random examples of each test, instead of a few seeded ones.
"""

import csv
import io
import itertools
import os
import shutil
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

from fera_dist.datasets import (
    FORMATS,
    Item,
    escape_cell,
    find_linked_subjects,
    import_database,
    load_frame_labels,
    read_landmarks,
    read_manifest,
)
from fera_dist.datasets.aus import parse_facs
from fera_dist.datasets.cells import parse_seconds
from fera_dist.errors import InputError
from tests.support import database_trees as trees
from tests.support.database_imports import render_marker_frames
from tests.support.label_files import (
    create_media_descriptor,
    write_blank_video,
    write_landmark_table,
    write_manifest_workbook,
)

FUZZ_EXAMPLES = int(os.environ.get("FERA_FUZZ", 0))
SETTINGS = settings(
    max_examples=FUZZ_EXAMPLES or 40, derandomize=not FUZZ_EXAMPLES, deadline=None, database=None
)
TOKENS = [*",;\t\n\r\"' .-+:<>/&\\\0", "0", "1", "9", "99", "-1", "1e999", "1e300", "nan", "é", "²"]
TOKENS += ["\u0663", "AU1", "frame", "coded", "all", "9" * 30, "a" * 300]
# Each edit is a position seed, a number of bytes to delete, and the bytes to insert.
EDITS = st.lists(
    st.tuples(
        st.integers(0, 9999),
        st.sampled_from([0, 0, 1, 1, 2, 5, 20, 10**6]),
        st.sampled_from([b"", b"\xff", *(token.encode() for token in TOKENS)]),
    ),
    min_size=1,
    max_size=4,
)


def apply_edits(data, edits):
    for position_seed, length, token in edits:
        start = position_seed * 7919 % (len(data) + 1)
        data = data[:start] + token + data[start + length :]
    return data


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


def write_csv(path, rows, delimiter=","):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


@SETTINGS
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")), st.sampled_from(",;\t"))
def test_escape_cell_any_name_round_trips(directory, stem, delimiter):
    name = f"a{stem}.mp4" if stem[:1] in "\u200b\u200e\u200f\u2060\ufeff" else f"{stem}.mp4"
    path = write_csv(
        directory / "m.csv", [["path", "subject"], [escape_cell(name), "s"]], delimiter
    )
    assert read_manifest(path, training=False).items[0].name == name


@SETTINGS
@given(st.dictionaries(st.integers(1, 99), st.integers(0, 5), min_size=1), st.data())
def test_read_facs_any_spelling_gives_intensities(intensities, data):
    side = st.sampled_from(["", "L", "R", "AU", "au ", "T"])
    terms = [
        f"{data.draw(side)}{au}{' ABCDE'[intensity].strip()}"
        for au, intensity in intensities.items()
    ]
    code = parse_facs(data.draw(st.sampled_from(["+", " + ", ",", " "])).join(terms))
    assert_equal(
        code, {f"AU{au:02d}": intensity or np.nan for au, intensity in intensities.items()}
    )


@SETTINGS
@given(st.integers(0, 10**8), st.sampled_from(".,"))
def test_parse_seconds_clock_time_matches_milliseconds(milliseconds, separator):
    seconds, fraction = divmod(milliseconds, 1000)
    text = f"{seconds // 3600}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{separator}{fraction:03d}"
    assert parse_seconds(text) == pytest.approx(milliseconds / 1000, abs=1e-9)


@SETTINGS
@given(st.dictionaries(st.integers(1, 30), st.sampled_from(["", "0", "2,5", "5.0"])), st.randoms())
def test_load_frame_labels_shuffled_rows_match_cells(directory, cells, random):
    rows = [(0, ""), *cells.items()]
    random.shuffle(rows)
    path = write_csv(directory / "l.csv", [("frame", "AU4_r"), *rows])
    expected = [float(cells.get(frame, "").replace(",", ".") or "nan") for frame in range(31)]
    assert_array_equal(
        load_frame_labels(Item("a", path, labels=path), np.arange(31))["AU04_r"], expected
    )


SPANS_MS = st.builds(
    lambda onset, duration: (onset * 10, (onset + duration) * 10),
    st.integers(0, 50),
    st.integers(1, 30),
)


@SETTINGS
@given(
    st.lists(st.tuples(SPANS_MS, st.integers(1, 5)), min_size=1, max_size=6),
    st.lists(SPANS_MS, min_size=1, max_size=3),
    st.sampled_from([0, 130]),
)
def test_load_frame_labels_intervals_match_literal_loop(directory, events, coded, origin):
    times = range(0, 1000, 40)
    expected = [
        max(
            (intensity for (onset, offset), intensity in events if onset <= time - origin < offset),
            default=0,
        )
        if any(onset <= time - origin < offset for onset, offset in coded)
        else np.nan
        for time in times
    ]
    rows = [(*span, 12, intensity) for span, intensity in events]
    rows += [(*span, "coded", "") for span in coded]
    rows = [
        ((onset + origin) / 1000, (offset + origin) / 1000, *cells)
        for onset, offset, *cells in rows
    ]
    table = write_csv(directory / "l.csv", [("onset", "offset", "au", "intensity"), *rows])
    tiers = {
        "AU12_r": [(*span, intensity) for span, intensity in events],
        "coded": [(*span, "") for span in coded],
    }
    (directory / "l.eaf").write_text(
        trees.build_elan_document(tiers, create_media_descriptor("a.mp4", origin))
    )
    video_path = directory / "videos" / "a.mp4"
    write_blank_video(video_path)
    for path in (table, directory / "l.eaf"):
        labels = load_frame_labels(Item("a", video_path, labels=path), np.array(times) / 1000)
        assert_equal(labels, {"AU12": np.sign(expected), "AU12_r": expected})


@SETTINGS
@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("123456"))))
def test_find_linked_subjects_matches_transitive_closure(pairs):
    groups = [{subject for subject, digest in pairs if digest == value} for value in "123456"]
    for _, group, other_group in itertools.product(range(6), groups, groups):
        if group & other_group:
            group |= other_group
    expected = {tuple(sorted(group)) for group in groups if len(group) > 1}
    subjects = [subject for subject, _ in pairs]
    hashes = [digest for _, digest in pairs]
    linked_groups = find_linked_subjects(subjects, hashes)
    assert sorted(map(sorted, linked_groups)) == sorted(map(list, expected))


VALID_FILES = {
    "m.csv": "path,subject,AU1,emotion,fold,facs,fps,face,labels,coded,coded_aus,neutral\n"
    "a.mp4,s1,1,joy,1,1+5B,25,left,,,,1\nb.mp4,s2,,,2,,,,i.csv,0-0.4,4+12\n"
    "c.mp4,s3,,,,,,,e.eaf\nd.mp4,s4,,,,,,,f.csv\n",
    "f.csv": "frame,AU1,AU12_r,facs,speech\n0,1,2.5,4B,0\n1,,0,0,1\n3,0,5,,\n",
    "i.csv": "onset,offset,au,intensity\n0.1,0:00.3,AU12,B\n0,0.2,4,\n0,0.1,apex,\n",
    "e.eaf": trees.build_elan_document(
        {"AU1": [(0, 200, "B")], "FACS": [(100, 200, "4")], "coded": [(0, 400, "")]},
        create_media_descriptor("c.mp4", 40),
    ),
}


@pytest.mark.parametrize("name", VALID_FILES)
@SETTINGS
@given(edits=EDITS)
def test_load_frame_labels_corrupt_table_raises_or_gives_valid_labels(directory, name, edits):
    empty_videos = dict.fromkeys(["a.mp4", "b.mp4", "c.mp4", "d.mp4"], "")
    for file_name, text in (VALID_FILES | empty_videos).items():
        (directory / file_name).write_text(text)
    write_blank_video(directory / "c.mp4")
    assert len(read_manifest(directory / "m.csv").items) == 4
    (directory / name).write_bytes(apply_edits(VALID_FILES[name].encode(), edits))
    with suppress(InputError):
        for item in read_manifest(directory / "m.csv").items:
            for key, values in load_frame_labels(item, np.arange(6) / 10).items():
                coded = values[~np.isnan(values)]
                assert values.shape == (6,)
                assert (abs(coded - 2.5) <= 2.5 if "_r" in key else np.isin(coded, (0, 1))).all()


@SETTINGS
@given(EDITS, st.sampled_from(["sheet2", "workbook", "styles", "Content_Types", "the archive"]))
def test_read_manifest_corrupt_workbook_raises_or_gives_items(directory, edits, member_name):
    path = directory / "m.xlsx"
    buffer = io.BytesIO(write_manifest_workbook(path).read_bytes())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(path, "w") as destination:
        for name in source.namelist():
            destination.writestr(
                name, apply_edits(source.read(name), edits if member_name in name else [])
            )
    if member_name == "the archive":
        path.write_bytes(apply_edits(buffer.getvalue(), edits))
    with suppress(InputError):
        assert 1 <= len(read_manifest(path, training=False).items) <= 3


@SETTINGS
@given(EDITS)
def test_read_landmarks_corrupt_table_raises_or_gives_complete_faces(directory, edits):
    path = write_landmark_table(
        directory, ["frame", "success"], "xy", 68, [[0, 1, *range(136)], [2, 0]]
    )
    path.write_bytes(apply_edits(path.read_bytes(), edits))
    with suppress(InputError):
        assert set(np.isfinite(read_landmarks(path, 3)).sum(axis=(1, 2))) <= {0, 68 * 3}


@pytest.mark.parametrize("name", [name for name in FORMATS if name not in trees.EMOTION_ONLY])
@settings(SETTINGS, max_examples=FUZZ_EXAMPLES // 10 or 6)
@given(edits=EDITS, choice=st.integers(0, 9999))
def test_import_database_corrupt_label_file_gives_valid_manifest(directory, name, edits, choice):
    root = directory / name
    output_directory = directory / "output"
    if not root.exists():
        trees.TREES[name](root, render_marker_frames)
    suffixes = (".txt", ".csv", ".dat", ".xml", ".eaf", ".lst")
    files = sorted(path for path in root.rglob("*") if path.suffix in suffixes)
    path = files[choice % len(files)]
    original = path.read_bytes()
    path.write_bytes(apply_edits(original, edits))
    shutil.rmtree(output_directory, ignore_errors=True)
    try:
        report = import_database(name, root, output_directory)
    except InputError:
        assert name == "bosphorus"  # Only this layout has all its labels in one file.
    else:
        assert len(read_manifest(report.manifest).items) == report.items
    finally:
        path.write_bytes(original)
