"""Behaviour for a user who has no home directory, or shares one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from fera_dist.errors import InputError
from fera_dist.paths import expand_home

pwd = pytest.importorskip("pwd")

COMPILE_SCRIPT = """
import pwd
def get_passwd_entry(uid):
    raise KeyError(uid)
pwd.getpwuid = get_passwd_entry
from fera_dist._jit import jit
@jit
def add_one(value):
    return value + 1
print(add_one(1))
"""


def test_expand_home_without_home_raises(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert expand_home("~/a") == Path("/home/ada/a")
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert expand_home("~$a.xlsx") == Path("~$a.xlsx")
    with pytest.raises(InputError, match="Set HOME"):
        expand_home("~/a")


@pytest.mark.parametrize(
    ("cache_mode", "is_cached"), [(None, False), (0o777, False), (0o700, True)]
)
def test_jit_read_only_package_caches_only_in_private_directory(tmp_path, cache_mode, is_cached):
    (tmp_path / "script.py").write_text(COMPILE_SCRIPT)
    (tmp_path / "__pycache__").touch()  # unwritable as a directory, even for root
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    if cache_mode:
        environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
        (tmp_path / "numba").mkdir()
        (tmp_path / "numba").chmod(cache_mode)
    output = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=environment)
    assert output == b"2\n"
    assert any(tmp_path.rglob("*.nbc")) == is_cached
    assert not (tmp_path / "~").exists()
