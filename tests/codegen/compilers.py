"""Stands in for the C compiler, and watches what becomes of it."""

import os
import pathlib
import sys
import time

import numpy as np

import branchwise as bw


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def use_compiler(monkeypatch, tmp_path, script):
    path = tmp_path / "compiler"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("BRANCHWISE_CC", str(path))


def has_ended(note):
    pid = int(note.read_text())
    try:
        os.kill(pid, 0)
        # An orphan may stay a zombie where nothing reaps it.
        return sys.platform == "linux" and ") Z " in pathlib.Path(f"/proc/{pid}/stat").read_text()
    except (ProcessLookupError, FileNotFoundError):
        return True


@bw.function
def count(n):
    total = 0
    while total != n:
        total += 1
    return total


def start_compiling(note):
    """Heat `count` until the compiler of the fixture `stuck_compiler` runs."""
    while not pathlib.Path(note).exists():
        count(np.int64(1_000_000))
