"""The disk cache of compiled code."""

import hashlib
import os
import pathlib
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compilers import use_compiler
from tiers import needs_compiler

import branchwise as bw

pytestmark = [needs_compiler, pytest.mark.usefixtures("folder")]


def triangle(n, period=7):
    total = 0
    for i in range(n):
        total += i % period
    return total


def starts_native(*settings):
    f = bw.function(triangle)
    assert f(np.int64(10), *settings) == triangle(10, *settings)
    return f.explain().endswith("Its graph runs on native code.")


def compile_triangle():
    assert bw.function(triangle).trace(np.int64(10)).compile()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return tmp_path_factory.mktemp("compiled") / "program.so"


@pytest.fixture
def cache(monkeypatch, tmp_path, library):
    """The cache's folder, not yet made. To save time, the compiler repeats its first output."""
    repeat = f"cp '{library}' . || {{ cc \"$@\" && cp program.so '{library}'; }}"
    use_compiler(monkeypatch, tmp_path, repeat)
    for name in ("BRANCHWISE_CACHE", "BRANCHWISE_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".cache" / "branchwise"


@pytest.fixture
def entry(cache):
    compile_triangle()
    (only,) = cache.glob("*.code")
    return only


def test_a_graph_that_was_compiled_starts_on_native_code(entry, folder):
    assert starts_native()
    assert not starts_native(5)
    assert not list(folder.iterdir())


def test_so_it_does_in_another_process(entry):
    script = "import test_cache; assert test_cache.starts_native()"
    path = os.pathsep.join([str(pathlib.Path(__file__).parent), *sys.path])
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": path}, check=True)


def test_an_entry_is_private_and_sealed(entry, library):
    assert [path.stat().st_mode & 0o777 for path in (entry.parent, entry)] == [0o700, 0o600]
    code = library.read_bytes()
    assert entry.read_bytes() == code + hashlib.sha256(entry.stem.encode() + code).hexdigest().encode()


def test_a_lost_hint_only_delays_the_code(entry):
    (hint,) = entry.parent.glob("*.hint")
    hint.unlink()
    assert not starts_native()
    written = entry.stat().st_ino
    compile_triangle()
    assert entry.stat().st_ino == written
    assert starts_native()


def test_another_compiler_has_other_entries(entry, tmp_path):
    os.utime(tmp_path / "compiler", (1, 1))
    assert not starts_native()


def test_the_cache_can_be_switched_off(entry, monkeypatch):
    monkeypatch.setenv("BRANCHWISE_CACHE", "0")
    assert not starts_native()
    shutil.rmtree(entry.parent)
    compile_triangle()
    assert not entry.parent.exists()


def test_it_is_not_used_without_the_native_tier(entry, monkeypatch):
    monkeypatch.setenv("BRANCHWISE_NATIVE", "0")
    assert not starts_native()


@pytest.mark.parametrize(
    ("variable", "below"), [("BRANCHWISE_CACHE_DIR", ""), ("XDG_CACHE_HOME", "branchwise")]
)
def test_it_can_be_moved(cache, monkeypatch, tmp_path, variable, below):
    monkeypatch.setenv(variable, str(tmp_path / "some" / "where"))
    compile_triangle()
    assert starts_native()
    assert len(list((tmp_path / "some" / "where" / below).glob("*.code"))) == 1
    assert not cache.exists()


def test_a_folder_that_cannot_be_made_does_no_harm(cache):
    cache.parent.touch()
    compile_triangle()
    assert not starts_native()


def flip_a_bit(entry):
    contents = bytearray(entry.read_bytes())
    contents[len(contents) // 2] ^= 1
    entry.write_bytes(contents)


def seal_for_another_key(entry):
    code = entry.read_bytes()[:-64]
    entry.write_bytes(code + hashlib.sha256(b"0" * 64 + code).hexdigest().encode())


def seal_what_is_no_library(entry):
    entry.write_bytes(b"text" + hashlib.sha256(entry.stem.encode() + b"text").hexdigest().encode())


def replace_by_a_pipe(entry):
    entry.unlink()
    os.mkfifo(entry, 0o600)


SPOILERS = {
    "flipped": flip_a_bit,
    "empty": lambda entry: os.truncate(entry, 0),
    "cut": lambda entry: os.truncate(entry, entry.stat().st_size - 64),
    "another's": seal_for_another_key,
    "writable": lambda entry: entry.chmod(0o620),
    "link": lambda entry: entry.symlink_to(entry.rename(entry.with_name("elsewhere"))),
    "pipe": replace_by_a_pipe,
    "vast": lambda entry: os.truncate(entry, 1 << 40),
    "sealed, but no library": seal_what_is_no_library,
}


@pytest.mark.parametrize("how", SPOILERS)
def test_a_spoilt_entry_is_replaced_and_never_loaded(entry, how):
    SPOILERS[how](entry)
    assert not starts_native()
    compile_triangle()
    assert starts_native()


def test_random_damage_is_never_loaded(entry):
    rng, whole = np.random.default_rng(0), entry.read_bytes()
    for _ in range(int(6 * float(os.environ.get("BRANCHWISE_FUZZ_SCALE", "1")))):
        start, end = sorted(rng.integers(len(whole), size=2))
        middle = [b"", bytes(end - start), rng.bytes(end - start), whole[start:end] * 2][rng.integers(4)]
        entry.write_bytes(contents := whole[:start] + middle + whole[end:] * int(rng.integers(2)))
        assert starts_native() == (contents == whole)


def test_a_folder_that_others_can_write_is_not_used(entry):
    entry.parent.chmod(0o777)
    assert not starts_native()
    entry.unlink()
    compile_triangle()
    assert not entry.exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_another_user_owns_is_not_used(entry):
    for path in (entry, entry.parent):
        os.chown(path, 12345, -1)
        assert not starts_native()
        os.chown(path, 0, -1)
    assert starts_native()


def test_loaded_code_outlasts_its_entry(entry):
    f = bw.function(triangle)
    assert f(np.int64(10)) == 24
    os.truncate(entry, 0)
    assert f(np.int64(14)) == 42
    assert f.explain().endswith("native code.")


def test_the_entries_used_longest_ago_make_room(entry):
    entry.unlink()
    names = [f"{age:064x}.code" for age in range(4)] + [f"{4:064x}.code.77.1", "notes.txt"]
    for age, name in enumerate(names):
        with entry.with_name(name).open("wb") as file:
            file.truncate(40 << 20)
        os.utime(entry.with_name(name), (1000 - age, 1000 - age))
    compile_triangle()
    left = {path.name for path in entry.parent.iterdir() if path.suffix != ".hint"}
    assert left == {entry.name, *names[:2], "notes.txt"}
    os.utime(entry, (1, 1))
    assert starts_native()
    assert entry.stat().st_mtime > 1000


def test_readers_and_writers_may_meet(entry):
    def use(turn):
        if turn % 3 == 0:
            entry.unlink(missing_ok=True)
        f = bw.function(triangle)
        return f.trace(np.int64(10)).compile() and f(np.int64(10))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(12))) == [24] * 12
    assert {path.suffix for path in entry.parent.iterdir()} <= {".code", ".hint"}
