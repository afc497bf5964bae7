import subprocess

import pytest

from windowq.cli import rehearsal
from windowq.kernels import jit, threads


@pytest.fixture
def started(monkeypatch):
    """The processes that are started, on a machine with two cores."""
    processes, start = [], subprocess.Popen

    def recorded(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", recorded)
    monkeypatch.setattr(threads, "all_cores", lambda: 2)
    return processes


def miss_the_cache():
    for prepare in jit.before_compiling:
        prepare()


def test_a_rehearsal_begins_at_the_first_compilation_and_ends_with_the_command(started):
    with rehearsal.rehearsed("solve", None):
        assert started == []
        miss_the_cache()
        assert started[0].poll() is None
    assert started[0].poll() is not None
    miss_the_cache()
    assert len(started) == 1


def test_one_thread_means_no_second_process(started):
    with rehearsal.rehearsed("solve", "1"):
        miss_the_cache()
    assert started == []


@pytest.mark.parametrize("command", rehearsal.STAGES)
def test_every_rehearsal_runs_to_its_end(command, started):
    """Its errors are not shown to users, so only this would notice one."""
    with rehearsal.rehearsed(command, None):
        miss_the_cache()
        assert started[0].wait(600) == 0
