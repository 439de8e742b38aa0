"""tools/check_gpu.sh's own logic, with stand-ins for the programs that it starts."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU's timeout and realpath")

SCRIPT = Path(__file__).parents[2] / "tools" / "check_gpu.sh"


@pytest.fixture
def check(tmp_path):
    """Runs it with a python that ends as `cases` of its arguments say. Returns the status and each check's verdict."""

    def check(cases, *arguments):
        programs = {"python": f'case "$*" in {cases} esac', "compute-sanitizer": 'echo "$*"'}
        for name, text in programs.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = ["bash", SCRIPT, "--out", "my results", *arguments]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        lines = (tmp_path / "my results" / "summary.txt").read_text().splitlines()
        assert all(line in done.stdout for line in lines)
        return done.returncode, {line[11:39].strip(): line[:9].strip() for line in lines[1:]}

    return check


def test_a_failure_or_a_timeout_stops_nothing_else(check):
    status, verdicts = check("*--recipe*) exit 1;; *loss_speed*) exit 124;;")
    assert status == 1
    assert {name: verdict for name, verdict in verdicts.items() if verdict != "passed"} == {
        "unet2stage, best": "FAILED",
        "geoskeletonnet, best": "FAILED",
        "benchmark": "TIMED OUT",
    }
    assert {"tests", "memcheck", "racecheck", "geoskeletonnet, DDP", "unet2stage, compiled", "stress"} < set(verdicts)


def test_named_steps_run_alone_and_what_is_missing_is_no_failure(check, tmp_path):
    status, verdicts = check("*timm*) exit 1;;", "training", "sanitizer")
    assert (status, verdicts["geoskeletonnet, best"], "tests" in verdicts) == (0, "skipped", False)
    assert "--kernel-name kns=geoskel" in (tmp_path / "my results" / "sanitizer.log").read_text()


def test_nothing_runs_where_the_kernels_do_not(check):
    assert check("*) exit 1;;") == (1, {"first call": "FAILED"})
