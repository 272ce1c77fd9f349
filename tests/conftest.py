import gc
import os
import signal

import pytest
from compilers import use_compiler, wait_until

import branchwise as bw

# No test may depend on an earlier run, or leave anything in the user's cache.
os.environ["BRANCHWISE_CACHE"] = "0"


@pytest.fixture(autouse=True, scope="module")
def small_heap():
    """Many tests collect garbage. Each collection would visit all that the earlier tests have left."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def ctrl_c_works():
    """A shell starts its background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def never_compiled(monkeypatch):
    """For tests that count allocations, since those of the compiler's thread would count too."""
    monkeypatch.setenv("BRANCHWISE_NATIVE", "0")


@pytest.fixture
def set_threads():
    before = bw.get_num_threads()
    yield bw.set_num_threads
    bw.set_num_threads(before)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The temporary folder, which must end up empty."""
    path = tmp_path / "a folder with $pecial 'names'"
    path.mkdir()
    monkeypatch.setenv("TMPDIR", str(path))
    monkeypatch.delenv("BRANCHWISE_NATIVE", raising=False)
    yield path
    gc.collect()
    wait_until(lambda: not list(path.glob("branchwise-*")))


@pytest.fixture
def stuck_compiler(monkeypatch, tmp_path):
    """A compiler whose first run never ends. Gives the file to which it writes its process id."""
    note = tmp_path / "pid"
    hang = f"echo $$ > '{note}.new'; mv '{note}.new' '{note}'; exec sleep 600"
    use_compiler(monkeypatch, tmp_path, f"[ -e '{note}' ] && exec cc \"$@\"; {hang}")
    return note
