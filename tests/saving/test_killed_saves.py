"""A save removes what killed saves left in its folder, and nothing else."""

import concurrent.futures
import errno
import fcntl
import os
import pathlib
import signal
import subprocess
import sys

import pytest

import branchwise as bw
from branchwise.base import files

SCRIPT = """
import resource, signal, sys
import numpy as np
import branchwise as bw

path = sys.argv[1]
weights = np.ones(100_000)
graph = bw.function(lambda x: x * weights).trace(weights * 2)
model = bw.Sequential([bw.layers.Input((300,)), bw.layers.Dense(300)])
if sys.argv[2] == "killed":
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 17, 1 << 17))
{}
"""
SAVES = {
    "graph": "bw.save(graph, path)",
    "weights": "model.save_weights(path)",
    "onnx": "bw.export_onnx(graph, path)",
    "records": "bw.data.write_tfrecord(path, [bytes(1 << 18)])",
}


@pytest.mark.parametrize("save", SAVES.values(), ids=SAVES)
def test_the_next_save_removes_what_a_killed_one_left(tmp_path, save):
    script, folder = tmp_path / "save.py", tmp_path / "files"
    script.write_text(SCRIPT.format(save))
    folder.mkdir()
    environment = os.environ | {"PYTHONPATH": str(pathlib.Path(bw.__file__).parents[1])}
    for fate, status in [("killed", -signal.SIGXFSZ), ("whole", 0)]:
        done = subprocess.run([sys.executable, "-B", script, folder / fate, fate], env=environment)
        assert done.returncode == status
        assert len(list(folder.iterdir())) == 1
    assert (folder / "whole").exists()


def write(path, text):
    with files.replacing(path) as partial:
        partial.write_text(text)


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_running_save_and_other_files_are_left_alone(tmp_path, monkeypatch, has_locks):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "no locks")

    if not has_locks:
        monkeypatch.setattr(fcntl, "flock", unsupported)
    (tmp_path / ".notes.partial").mkdir()
    with files.replacing(tmp_path / "file") as partial:
        partial.write_text("slow")
        write(tmp_path / "file", "quick")
    assert (tmp_path / "file").read_text() == "slow"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.partial", "file"]


def test_saves_at_the_same_time_all_succeed(tmp_path):
    names = list(map(str, range(200)))
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: write(tmp_path / name, name), names))
    assert [(tmp_path / name).read_text() for name in names] == names
