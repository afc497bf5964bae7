import os
import shutil
import subprocess
import sys
from pathlib import Path

import windowq

HELPER = "from windowq.kernels.jit import inline\n@inline\ndef helper():\n    return {}\n"
CALLER = """
from windowq.helper import helper
from windowq.kernels.jit import kernel
@kernel
def caller():
    return helper()
"""
SCRIPT = """
import logging; logging.basicConfig(level="INFO")
from windowq.caller import caller
print(caller())
"""


def test_kernels_compile_once_and_again_when_a_helper_in_another_file_changes(tmp_path):
    package = shutil.copytree(Path(windowq.__file__).parent, tmp_path / "windowq")
    (package / "caller.py").write_text(CALLER)

    def run(answer, cache="cache"):
        (package / "helper.py").write_text(HELPER.format(answer))
        environment = os.environ | {"WINDOWQ_CACHE": str(tmp_path / cache)}
        done = subprocess.run(
            [sys.executable, "-B", "-c", SCRIPT],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        return int(done.stdout), "compiling" in done.stderr

    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]
    assert run(3, cache="windowq/caller.py/unwritable")[0] == 3
