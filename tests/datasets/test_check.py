"""The report of `fera check`."""

import numpy as np
from PIL import Image

from fera_dist.datasets import check_manifest
from fera_dist.media import write_video


def test_check_manifest_with_truncated_photo_names_it(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(tmp_path / "whole.jpg")
    content = (tmp_path / "whole.jpg").read_bytes()
    (tmp_path / "no-marker.jpg").write_bytes(content[:-2])
    (tmp_path / "cut.jpg").write_bytes(content[:-500])
    rows = ["path,subject,AU12", "whole.jpg,a,1", "no-marker.jpg,b,1", "cut.jpg,c,0"]
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    (problem,) = check_manifest(tmp_path / "manifest.csv").errors
    assert "cut.jpg" in problem
    assert "truncated" in problem


def test_check_manifest_several_errors_lists_all_and_counts_readable_items(tmp_path):
    (tmp_path / "c.mp4").touch()
    write_video(tmp_path / "a.mp4", np.zeros((4, 32, 32, 3), np.uint8), 25)
    write_video(tmp_path / "b.mp4", np.zeros((2, 32, 32, 3), np.uint8), 25)
    for name in "pq":
        Image.new("RGB", (32, 32)).save(tmp_path / f"{name}.png")
    (tmp_path / "good.csv").write_text("frame,AU4\n0,0\n1,1\n2,\n")
    (tmp_path / "long.csv").write_text("frame,AU4\n0,7\n2,1\n")
    rows = ["a.mp4,s,1,joy,good.csv", "b.mp4,t,1,joy,long.csv", "c.mp4,u,2", "p.png,v,2"]
    rows += ["q.png,w,1", "missing.mp4,w"]
    (tmp_path / "m.csv").write_text("\n".join(["path,subject,fold,emotion,labels", *rows]))
    report = check_manifest(tmp_path / "m.csv")
    assert (report.item_count, len(report.subjects), report.frame_count) == (6, 5, 8)
    assert (report.labels["AU04"].coded_count, report.labels["AU04"].positive_count) == (2, 1)
    assert report.subjects_by_fold == {"1": {"s", "t", "w"}, "2": {"u", "v"}}
    causes = ["does not exist", "'7' is not", "past the end", "is empty", "folds differ", "w and v"]
    assert all(cause in problem for cause, problem in zip(causes, report.errors, strict=True))
    assert "25.0%" in report.format_text()
    assert "joy: 2" in report.format_text()
