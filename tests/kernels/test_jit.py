import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import windowq
from windowq.kernels import jit

HELPER = "from windowq.kernels.jit import inline\n@inline\ndef helper():\n    return {}\n"
CALLER = """
from windowq import helper
from windowq.kernels.jit import kernel
@kernel
def caller():
    return helper.helper()
"""
SCRIPT = """
import logging; logging.basicConfig(level="INFO")
from windowq.caller import caller
print(caller())
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"


@pytest.fixture
def run(tmp_path):
    """Run a kernel in a copy of the package. Give its answer, and whether it was compiled."""

    def run(answer, copy="first", cache="cache", before=""):
        package = tmp_path / copy / "windowq"
        shutil.copytree(Path(windowq.__file__).parent, package, dirs_exist_ok=True)
        (package / "caller.py").write_text(CALLER)
        (package / "helper.py").write_text(HELPER.format(answer))
        done = subprocess.run(
            [sys.executable, "-B", "-c", before + SCRIPT],
            cwd=package.parent,
            env=os.environ | {"WINDOWQ_CACHE": str(tmp_path / cache)},
            capture_output=True,
            text=True,
        )
        return int(done.stdout), "compiling" in done.stderr

    return run


def test_copies_share_a_kernel_until_a_helper_in_another_file_changes(run):
    assert [run(1), run(1, copy="second"), run(2)] == [(1, True), (1, False), (2, True)]


def test_a_damaged_cache_file_is_compiled_again_and_mended(run, tmp_path):
    run(1)
    (file,) = (tmp_path / "cache").iterdir()
    for length in (file.stat().st_size // 2, 0):
        os.truncate(file, length)
        assert run(1) == (1, True)
    assert run(1) == (1, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_kernels_run_where_the_cache_cannot_be_written(run, tmp_path):
    assert run(1, cache="first/windowq/caller.py/folder") == (1, True)
    assert run(1, before=FULL_DISK) == (1, True)
    assert not list((tmp_path / "cache").iterdir())


@pytest.mark.parametrize(
    "statement",
    [
        "from windowq.core.steps import Steps",
        "from windowq.core import errors, steps as other",
        "from windowq.core import (\n    errors,\n    steps,\n)",
        "if True:\n    from windowq.core.steps import Steps",
        "import windowq.core.steps as steps",
    ],
)
def test_the_key_follows_every_form_of_import(statement, monkeypatch):
    monkeypatch.setitem(jit._SOURCES, "windowq.probe", statement)
    assert "windowq.core.steps" in jit._imports.__wrapped__("windowq.probe")


def test_a_helper_gets_no_machine_code_of_its_own_and_still_serves_its_callers():
    double = jit.inline(lambda number: 2 * number)
    quadruple = jit.inline(lambda number: double(double(number)))
    assert numba.njit(lambda number: quadruple(number) + 1)(3) == 13
    (compiled,) = double.overloads.values()
    assert compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name) == 0
    assert gc.isenabled()
