"""Kernels in a copy of the package's compiler, in processes of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sktime_coherent._core import compiled

CALLER = """
from sktime_coherent._core.callee import number
from sktime_coherent._core.compiled import compiled

@compiled()
def twice():
    return 2 * number()
"""
CALLEE = "from sktime_coherent._core.compiled import compiled\n@compiled()\ndef number():\n    return {}\n"


@pytest.fixture
def core(tmp_path):
    folder = tmp_path / "sktime_coherent" / "_core"
    folder.mkdir(parents=True)
    for package in (folder, folder.parent):
        (package / "__init__.py").touch()
    shutil.copy(compiled.__file__, folder)
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def run(core: Path):
    root = core.parents[1]
    env = {
        name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")
    }
    done = subprocess.run(
        [sys.executable, "-B", "-c", "from sktime_coherent._core.caller import twice; print(twice())"],
        cwd=root, env={**env, "HOME": str(root / "home"), "PYTHONPATH": str(root)},
        capture_output=True, text=True, check=True,
    )  # fmt: skip
    return int(done.stdout), done.stderr.count("is compiling")


def test_the_cache_is_used_until_a_callee_in_another_file_changes(core):
    assert [run(core), run(core)] == [(2, 1), (2, 0)]
    (core / "callee.py").write_text(CALLEE.format(21))
    assert run(core) == (42, 1)


def test_nowhere_to_cache(core):
    (core / "__pycache__").touch()
    (core.parents[1] / "home").touch()
    assert run(core) == (2, 1)
