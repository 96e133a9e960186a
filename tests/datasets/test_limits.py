"""Oversized and self-expanding files, read in a process with memory and CPU time limits."""

import io
import json
import os
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from tests.support.database_trees import build_elan_document

pytest.importorskip("resource")

READER_SCRIPT = """
import json, resource, sys
from pathlib import Path
import numpy as np, openpyxl
from fera_dist.datasets import Item, load_frame_labels, read_landmarks, read_manifest
from fera_dist.errors import InputError

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
if sys.platform == "linux":
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + 300_000_000,) * 2)
messages = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        if path.name.startswith("manifest"):
            read_manifest(path)
        elif path.name.startswith("landmarks"):
            read_landmarks(path, 1)
        else:
            load_frame_labels(Item("a", path, labels=path, coded=((0, 0.1),)), np.zeros(1))
    except InputError as error:
        messages[path.name] = str(error)
print(json.dumps(messages))
"""
RECURSIVE_ENTITIES = '<!DOCTYPE a [<!ENTITY e0 "ha">{}]>'.format(
    "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(12))
)


def create_text_writer(create_text):
    """Return a file writer. `create_text` is called late, because its result can be large."""
    return lambda path: path.write_text(create_text())


def create_sparse_writer(byte_count):
    def write_file(path):
        with path.open("wb") as file:
            file.truncate(byte_count)

    return write_file


def create_workbook_writer(member_name, edit_xml):
    """Return a workbook writer that applies `edit_xml` to the members matching `member_name`."""

    def write_file(path):
        workbook = openpyxl.Workbook()
        workbook.active.append(["path", "subject"])
        buffer = io.BytesIO()
        workbook.save(buffer)
        with (
            zipfile.ZipFile(buffer) as source,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as destination,
        ):
            for name in source.namelist():
                xml = source.read(name).decode()
                if member_name in name:
                    xml = edit_xml(xml)
                destination.writestr(name, xml, compresslevel=1)

    return write_file


def create_rows_writer(create_xml):
    """Return a workbook writer that appends the result of `create_xml` to the worksheet's rows."""
    return create_workbook_writer(
        "sheet1", lambda xml: xml.replace("</sheetData>", create_xml() + "</sheetData>")
    )


# The writer and the expected message of each file. The name's prefix selects the reader.
CASES = {
    "manifest-size.csv": (create_sparse_writer(100_000_001), "limit of 100 MB"),
    "manifest-lines.csv": (create_text_writer(lambda: "path\n" + "a\n" * 500_000), "500,000 lines"),
    "manifest-wide.csv": (create_text_writer(lambda: "path" + ",a" * 2000), "limit is 2,000"),
    "manifest-row.csv": (
        create_text_writer(lambda: "path\n" + "," * 20_000_000),
        "100,000 characters",
    ),
    "manifest-quotes.csv": (
        create_text_writer(lambda: "path\n" + '"\n",,,,' * 400_000),
        "100,000 characters",
    ),
    "manifest-pipe.csv": (os.mkfifo, "not a file"),
    "manifest-size.xlsx": (create_sparse_writer(20_000_001), "limit of 20 MB"),
    "manifest-bomb.xlsx": (create_rows_writer(lambda: " " * 100_000_000), "unpacks to over"),
    "manifest-tags.xlsx": (
        create_rows_writer(lambda: "<row/>" * 5_000_000),
        "5,000,000 XML elements",
    ),
    "manifest-far.xlsx": (create_rows_writer(lambda: '<row r="2000000000"/>'), "500,000 rows"),
    "manifest-right.xlsx": (
        create_rows_writer(lambda: '<row><c r="XFD2"/></row>'),
        "2,000 columns",
    ),
    "manifest-merged.xlsx": (
        create_rows_writer(lambda: '<mergeCell ref="A1:XFD1048576"/>'),
        "merged",
    ),
    "manifest-text.xlsx": (
        create_rows_writer(lambda: f'<row><c t="str"><v>{"a" * 100_001}</v></c></row>'),
        "100,000 characters",
    ),
    "manifest-styles.xlsx": (
        create_workbook_writer(
            "styles", lambda xml: xml.replace("</cellXfs>", "<xf/>" * 500_000 + "</cellXfs>")
        ),
        "500,000 XML elements",
    ),
    "manifest-sheets.xlsx": (
        create_workbook_writer(
            "workbook.xml", lambda xml: xml.replace("</sheets>", "<sheet/>" * 100 + "</sheets>")
        ),
        "100 sheets",
    ),
    "manifest-entities.xlsx": (
        create_workbook_writer("sheet1", lambda xml: RECURSIVE_ENTITIES + xml),
        "entities",
    ),
    "labels-size.csv": (create_sparse_writer(100_000_001), "limit of 100 MB"),
    "labels-lines.csv": (
        create_text_writer(lambda: "frame,AU1\r" + "0,0\r" * 1_000_000),
        "1,000,000 lines",
    ),
    "labels-frame.csv": (create_text_writer(lambda: "frame,AU1\n0,0\n99999999,1"), "past the end"),
    "labels-cells.csv": (
        create_text_writer(lambda: "frame,AU1" + ",#" * 1998 + "\n" + "0\n" * 900_000),
        "50,000,000 cells",
    ),
    "labels-size.eaf": (create_sparse_writer(20_000_001), "limit of 20 MB"),
    "labels-deep.eaf": (create_text_writer(lambda: "<a>" * 1_000_001), "1,000,000 XML tags"),
    "labels-laughs.eaf": (
        create_text_writer(
            lambda: RECURSIVE_ENTITIES + build_elan_document({"AU1": [(0, 1, "&e12;")]})
        ),
        "entities",
    ),
    "labels-external.eaf": (
        create_text_writer(
            lambda: '<!DOCTYPE a [<!ENTITY e SYSTEM "labels-frame.csv">]><a>&e;</a>'
        ),
        "entities",
    ),
    "labels-defaults.eaf": (
        create_text_writer(
            lambda: f'<!DOCTYPE a [<!ATTLIST b c CDATA "{"x" * 10**6}">]><a>{"<b/>" * 10**5}</a>'
        ),
        "default attributes",
    ),
    "labels-namespace.eaf": (
        create_text_writer(lambda: f'<a xmlns="{"x" * 10**6}">{"<b/>" * 10**5}</a>'),
        "overlong namespace",
    ),
    "landmarks-lines.csv": (create_text_writer(lambda: "frame\n" * 1_000_001), "1,000,000 lines"),
}


@pytest.fixture(scope="module")
def error_messages(tmp_path_factory):
    """Return the InputError message for each file of `CASES`, by file name."""
    directory = tmp_path_factory.mktemp("oversized")
    for name, (write_file, _) in CASES.items():
        write_file(directory / name)
    return json.loads(subprocess.check_output([sys.executable, "-c", READER_SCRIPT, directory]))


@pytest.mark.parametrize("name", CASES)
def test_read_file_over_limit_raises_within_resource_limits(name, error_messages):
    assert CASES[name][1] in error_messages[name]
