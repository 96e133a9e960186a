"""AU columns that denote one side, and feature files of unequal width."""

import numpy as np
import pytest
from PIL import Image

from fera_dist.datasets import check_manifest, read_manifest, validate_own_feature_widths
from fera_dist.errors import InputError
from tests.support.label_files import read_labels


@pytest.mark.parametrize(
    "columns",
    [
        *("AU14_L,AU14_R", "#AU14_L,AU14_R", "AU1,AU14_R", "#au14_l,au14_r", "AU1,AU14 R"),
        *("AU1,AU14R", "AU1,right_AU14", "AU1,AU14 (right)", "AU1,R_AU14", "AU1,Unilateral_RAU14"),
    ],
)
def test_read_manifest_right_side_column_is_named(tmp_path, columns):
    with pytest.raises(InputError) as error:
        read_labels(tmp_path, f"frame,{columns}\n0,0,1", coded="")
    assert f"the column {columns.split(',')[1]!r}" in str(error.value)
    assert "side of AU14" in str(error.value)


def test_load_frame_labels_intensity_beside_ignored_sides_is_read(tmp_path):
    (labels,) = read_labels(tmp_path, "frame,#AU14_left,#AU14_R,AU14_r\n0,0,1,3", coded="")
    assert list(labels) == ["AU14_r"]
    assert labels["AU14_r"][0] == 3


def write_feature_manifest(directory, name, shapes):
    lines = ["path,subject,AU12,feature_net"]
    for index, shape in enumerate(shapes):
        Image.new("L", (32, 32), index).save(directory / f"{name}{index}.png")
        np.save(directory / f"{name}{index}.npy", np.zeros(shape))
        lines.append(f"{name}{index}.png,s{index},1,{name}{index}.npy")
    (directory / f"{name}.csv").write_text("\n".join(lines))
    return directory / f"{name}.csv"


def test_check_manifest_unequal_feature_widths_names_minority_file(tmp_path):
    path = write_feature_manifest(tmp_path, "a", [(1, 6), (1, 8), (8,)])
    (problem,) = check_manifest(path).errors
    assert problem.startswith(f"{tmp_path / 'a0.npy'} has width 6, not 8")
    assert len(read_manifest(path, training=False).items) == 3


def test_validate_own_feature_widths_across_manifests_checks_only_given_names(tmp_path):
    items = [
        *read_manifest(write_feature_manifest(tmp_path, "a", [(1, 8), (1, 8)])).items,
        *read_manifest(write_feature_manifest(tmp_path, "b", [(1, 6)])).items,
    ]
    validate_own_feature_widths(items, ["other"])
    with pytest.raises(InputError, match=r"b0\.npy has width 6, not 8"):
        validate_own_feature_widths(items, ["net"])
