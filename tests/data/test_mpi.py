"""`fit` on two MPI ranks, as processes of this machine."""

import os
import pathlib
import pickle
import shutil
import subprocess
import sys
import sysconfig

import mpi_jobs
import numpy as np
import pytest

SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])


def run_on_two_ranks(*args):
    command = [shutil.which("mpiexec", path=SEARCH_PATH), "-n", "2", sys.executable, mpi_jobs.__file__, *args]
    # The launcher's own limit also ends the ranks, so a hang is a failed test and leaves no process.
    environment = os.environ | {"MPIEXEC_TIMEOUT": "60", "BRANCHWISE_NATIVE": "0"}
    return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def test_two_ranks_end_with_the_weights_and_results_of_one_process(tmp_path):
    job = run_on_two_ranks("train", str(tmp_path))
    assert job.returncode == 0, job.stderr
    first, second = (pickle.loads(pathlib.Path(tmp_path, rank).read_bytes()) for rank in "01")
    for found, other, expected in zip(first, second, mpi_jobs.train(None), strict=True):
        np.testing.assert_array_equal(found, other)
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize(
    "name, message",
    [("fail_before", "this rank broke"), ("fail_inside", "this rank broke"), ("differ", "the ranks differ")],
)
def test_a_failing_rank_ends_the_job(name, message):
    job = run_on_two_ranks(name)
    assert job.returncode != 0 and message in job.stderr
    assert "timed out" not in (job.stdout + job.stderr).lower()


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="COMM_WORLD"):
        mpi_jobs.tagger(0).fit(mpi_jobs.BATCHES, comm=2)
