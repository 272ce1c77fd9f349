"""Effects happen where Python has them, on every call, and never while tracing."""

import configparser
import contextlib
import csv
import datetime
import functools
import gzip
import io
import json
import os
import pathlib
import pickle
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pytest

import branchwise as bw

CALLS = [np.array(row, float) for row in ([1, 2, 3], [-1, 5, 0], [4, 4, 4], [-3, -2, -1])]
PROGRAMS = []
program = PROGRAMS.append


def files_in(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def history(function, folder):
    """Call a function on each input, and return its outcome and the folder's contents after each."""
    (folder / "runs").mkdir(parents=True)
    (folder / "runs" / "best.txt").write_text("1.5\n2.5\n")
    seen = []
    for x in CALLS:
        x = x.copy()
        try:
            outcome = function(x, folder)
        except bw.TraceError:
            raise
        except Exception as error:
            outcome = type(error), str(error).replace(str(folder), ""), type(error.__context__)
        seen.append((outcome, x, files_in(folder)))
    return seen


@program
def removes_a_tree_in_a_branch(x, folder):
    if x[0] < 0:
        shutil.rmtree(folder / "runs")
    return x + 1


@program
def appends_values_in_a_loop(x, folder):
    with open(folder / "log.txt", "a") as file:
        while np.abs(x).max() > 1:
            x = x / 2
            file.write(f"{x.max():.3f}\n")
            print("next", x[0], file=file)
    return x


@program
def names_files_by_the_pass(x, folder):
    for step in range(100):
        x = x * 1.01
        if step % 40 == 0 and x[0] > 0:
            np.save(folder / f"step{step}.npy", x.round(3))
            pathlib.Path(os.path.join(folder, "%03d.txt" % step)).write_text(str(step))  # noqa: UP031


@program
def saves_an_array_that_changes_later(x, folder):
    y = x * 2
    np.savetxt(folder / "y.txt", y)
    y[0] = 100
    np.savetxt(folder / "z.txt", y)
    return y


@program
def writes_bytes_and_generated_lines(x, folder):
    x.tofile(folder / "raw")
    (folder / "first").write_bytes(x[0].tobytes())
    with open(folder / "lines.txt", "a") as file:
        file.writelines(f"{value}\n" for value in x)


@program
def reads_until_a_sentinel(x, folder):
    with open(folder / "runs" / "best.txt") as source, open(folder / "copy.txt", "a") as target:
        for chunk in iter(lambda: source.read(3), ""):
            target.write(chunk)


@program
def looks_at_the_cause_of_an_error(x, folder):
    try:
        try:
            os.remove(folder / "missing")
        except OSError as error:
            raise KeyError("missing") from error
    except KeyError as error:
        return isinstance(error.__cause__, FileNotFoundError)


@program
def writes_json_and_csv(x, folder):
    with open(folder / "a.jsonl", "a") as lines, open(folder / "a.csv", "a", newline="") as table:
        writer = csv.writer(table)
        for index, value in enumerate(x):
            lines.write(json.dumps({"index": index, "value": float(value)}) + "\n")
            writer.writerow([index, value])


@program
def leaves_a_file_to_close_itself(x, folder):
    json.dump({"total": float(x.sum())}, open(folder / "a.json", "w"))
    shutil.copy(folder / "a.json", folder / "b.json")
    for value in x:
        open(folder / "last.txt", "w").write("x" * int(abs(value) + 1))


@program
def pickles_and_compresses(x, folder):
    with gzip.GzipFile(folder / "a.gz", "wb", mtime=0) as file:
        file.write(f"{x[0]}".encode())
    with (folder / "a.pickle").open("wb") as file:
        pickle.dump({"best": float(x.max())}, file)


@program
def chooses_a_file_by_a_branch(x, folder):
    file = open(folder / "up.txt", "a") if x[0] > 0 else None
    if file is not None:
        file.write("up\n")
    if file:
        file.close()


@program
def keeps_a_file_from_pass_to_pass(x, folder):
    previous = open(folder / "first.txt", "a")
    for index, value in enumerate(x):
        current = open(folder / f"{index}.txt", "a")
        previous.write(f"{value}")
        previous.close()
        previous = current
    previous.close()


@program
def reads_what_it_wrote(x, folder):
    (folder / "n.txt").write_text(f"{x[1]}")
    return x * float((folder / "n.txt").read_text()) + (folder / "n.txt").stat().st_size


@program
def loops_over_lines(x, folder):
    with open(folder / "runs" / "best.txt", "a") as file:
        file.write(f"{x[0]}\n")
    total = 0.0
    with open(folder / "runs" / "best.txt") as file:
        next(file)
        for line in file:
            if not line.startswith("-"):
                total += float(line.strip())
    return total


@program
def notices_files(x, folder):
    seen = (folder / "stop").exists(), len(os.listdir(folder)), "stop" in os.listdir(folder)
    if x[0] < 0:
        (folder / "stop").touch()
    return seen


@program
def works_in_a_temporary_folder(x, folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        path = pathlib.Path(scratch) / "part"
        path.write_text(f"{x}")
        path.replace(folder / "whole")


@program
def changes_directory(x, folder):
    with contextlib.chdir(folder / "runs"):
        if x[0] > 0:
            pathlib.Path("here").write_text(f"{x[0]}")


@program
def builds_a_string(x, folder):
    buffer = io.StringIO()
    for value in x:
        buffer.write(f"{value},")
    return buffer.getvalue()


@program
def catches_a_missing_file(x, folder):
    try:
        (folder / "runs" / "best.txt").unlink()
        x += 1
    except KeyError:
        x += 10
    except OSError as error:
        (folder / "note").write_text(f"{error.errno} {type(error).__name__}")
        x += 100
    else:
        x *= 2
    finally:
        x[0] = 0
    return x


@program
def catches_inside_a_loop(x, folder):
    failures = 0
    for value in x:
        try:
            os.mkdir(folder / f"{value}")
        except FileExistsError:
            failures += 1
            continue
        x[0] += 0.5
    return failures


@program
def catches_around_a_loop(x, folder):
    done = 0
    try:
        for value in x:
            if value != 0:
                with open(folder / f"{value}", "x") as file:
                    file.write("new")
            done += 1
    except FileExistsError:
        done -= 100
    return done


@program
def suppresses(x, folder):
    with contextlib.suppress(FileNotFoundError):
        (folder / "runs" / "best.txt").unlink()
        x += 1
    return x


@program
def lets_another_error_through(x, folder):
    try:
        shutil.rmtree(folder / "runs")
    except ValueError:
        x += 1
    finally:
        x[1] = -7


@program
def raises_another_error(x, folder):
    try:
        shutil.rmtree(folder / "runs")
    except OSError:
        if x[0] > 0:
            raise RuntimeError("no runs")  # noqa: B904
        raise


@program
def raises_with_a_file_open(x, folder):
    with open(folder / "log.txt", "a") as file:
        file.write("begun\n")
        if x[0] < 0:
            raise ValueError(f"negative: {x[0]}")
        y = x[np.array([int(x[0])])]
        file.write("ended\n")
    return y


@program
def catches_a_raise_after_an_effect(x, folder):
    try:
        (folder / "a").write_text(f"{x[0]}")
        while x[1] > 1:
            x[1] -= 1
            if x[0] < 0:
                raise KeyError("negative")
    except KeyError as error:
        (folder / "b").write_text(str(error))
    return x


@program
def raises_while_handling(x, folder):
    try:
        raise KeyError("first")
    except KeyError:
        if x[0] > 0:
            raise ValueError("second")  # noqa: B904
    return x


@contextlib.contextmanager
def section(folder):
    with open(folder / "sections", "a") as file:
        file.write("<")
        yield file
        file.write(">")


@program
def uses_a_generator_as_manager(x, folder):
    with section(folder) as file:
        if x[0] > 0:
            file.write(f"{x[0]}")


@contextlib.contextmanager
def recorded(folder):
    try:
        yield
    except KeyError:
        (folder / "swallowed").touch()
    finally:
        with open(folder / "ends", "a") as file:
            file.write("end")


@program
def raises_inside_a_generators_try(x, folder):
    with recorded(folder):
        if x[0] > 3:
            raise KeyError("swallowed")
        if x[0] < -2:
            raise ValueError("passed on")
        shutil.rmtree(folder / "runs")
        return x + 1
    return x


@program
def runs_a_process(x, folder):
    if x[0] > 3:
        subprocess.run([sys.executable, "-c", f"open(r'{folder}/out', 'w').write('{x[0]}')"], check=True)


@pytest.mark.parametrize("function", PROGRAMS)
def test_program_has_pythons_effects(function, tmp_path):
    decorated = bw.function(function, absent="omit")
    np.testing.assert_equal(history(decorated, tmp_path / "a"), history(function, tmp_path / "b"))
    assert decorated.trace_count == 1


@pytest.mark.parametrize("function", PROGRAMS)
def test_tracing_has_no_effect(function, tmp_path):
    (tmp_path / "runs").mkdir()
    bw.function(function, absent="omit").trace(CALLS[1], tmp_path)
    assert files_in(tmp_path) == {"runs": False}


X = np.arange(3.0)


def test_a_refused_call_has_had_no_effect(tmp_path):
    def f(x):
        (tmp_path / "started").touch()
        return x.astype(object)

    with pytest.raises(bw.TraceError):
        bw.function(f)(X)
    assert files_in(tmp_path) == {}


@pytest.mark.parametrize(
    "read", [lambda: np.load("weights.npy"), lambda: np.memmap("weights.npy", mode="w+", shape=3)]
)
def test_a_result_with_no_type_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bw.TraceError, match=r"test_host_calls.py:\d+: `numpy.(load|memmap)` runs in Python"):
        bw.function(lambda x: x * read())(X)
    assert files_in(tmp_path) == {}


def test_the_users_code_is_never_handed_to_a_host_call():
    with pytest.raises(bw.TraceError, match="would run your code untraced"):
        bw.function(lambda x: threading.Thread(target=files_in).start())(X)


def test_pure_code_cannot_smuggle_an_effect(tmp_path):
    @bw.function
    def f(x):
        if x[0] > 0:
            functools.reduce(os.mkdir, [tmp_path / "a", 0o777])
            sorted([tmp_path / "b"], key=os.mkdir)
            np.frompyfunc(os.mkdir, 1, 1)(str(tmp_path / "c"))

    with contextlib.suppress(bw.TraceError):
        f(X)
    assert files_in(tmp_path) == {}


def test_a_cached_function_does_not_run_in_an_untaken_branch(tmp_path):
    @functools.cache
    def prepare(name, scale=2):
        (tmp_path / name).mkdir()
        return scale

    f = bw.function(lambda x: x * prepare("a", scale=3) if x[0] > 0 else x)
    with pytest.raises(bw.TraceError, match="Call it once before"):
        f(X)
    assert files_in(tmp_path) == {}
    prepare("a", scale=3)
    assert f(X + 1).tolist() == [3, 6, 9]


def test_a_pure_cached_function_may_be_in_a_branch():
    @functools.lru_cache(typed=True)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    f = bw.function(lambda x: x * fibonacci(50) if x[1] > 0 else x)
    assert (f(X)[1], f(X)[1], f.trace_count) == (12586269025, 12586269025, 1)


def test_a_host_call_shares_the_array_that_it_is_given():
    inbox, source = queue.Queue(), io.BytesIO(np.array([7.0, 8.0, 9.0]).tobytes())

    @bw.function
    def f(x):
        y = x + 1
        inbox.put(y)
        y[0] = -1
        z = np.zeros(3)
        source.readinto(z)
        return z * 2

    assert (f(X).tolist(), inbox.get().tolist()) == ([14, 16, 18], [-1, 2, 3])


def test_clocks_are_read_on_every_call():
    @bw.function
    def f(x):
        start = datetime.datetime.now()
        time.sleep(0.001)
        return time.time(), time.monotonic_ns(), (datetime.datetime.now() - start).total_seconds() * 1000

    for _ in range(3):
        before = time.time(), time.monotonic_ns()
        seconds, nanoseconds, waited = f(X)
        assert before[0] < seconds <= time.time()
        assert before[1] < nanoseconds <= time.monotonic_ns()
        assert waited >= 1


def test_a_loop_does_not_hoard_host_objects():
    @bw.function
    def f(n):
        for _ in range(n):
            file = open(os.devnull, "w")
            file.write("x")

    with pytest.warns(ResourceWarning):
        f(np.int64(30_000))  # More than a process may have open.


def test_a_host_calls_error_has_the_users_line(tmp_path):
    def f(x):
        (tmp_path / "missing").unlink()

    with pytest.raises(FileNotFoundError) as caught:
        bw.function(f)(X)
    lines = [entry.lineno + 1 for entry in caught.traceback if entry.name == "f"]
    assert lines == [f.__code__.co_firstlineno + 1]


def test_a_change_to_guarded_state_is_not_missed():
    settings = configparser.ConfigParser({"scale": "1"})

    @bw.function
    def f(x):
        settings.read_string("[DEFAULT]\nscale = 2")
        return x * settings.getint("DEFAULT", "scale")

    with pytest.raises(bw.TraceError, match="has changed"):
        f(X)


def test_a_host_call_on_a_gradients_path_is_refused():
    inbox = queue.Queue()

    def f(x):
        inbox.put(x.sum())
        return float(inbox.get()) * x[0]

    with pytest.raises(bw.TraceError, match="no gradient"):
        bw.grad(f)(X)


def test_host_calls_are_counted_listed_and_can_be_forbidden(tmp_path):
    def f(x):
        time.sleep(0)
        return x + time.time()

    decorated = bw.function(f)
    assert bw.function(lambda x: x + time.time()).trace(X).ops()["callback"] == 1
    decorated(X)
    line = f.__code__.co_firstlineno
    assert f"test_host_calls.py:{line + 1}: `time.sleep`: it sleeps" in decorated.explain()
    assert f"test_host_calls.py:{line + 2}: `time.time`: it reads a clock" in decorated.explain()
    for body in (f, lambda x: print(x), lambda x: np.random.seed(0), lambda x: CALLS.append(x)):
        strict = bw.function(body, host_calls=False)
        for caller in (strict, bw.function(lambda x: strict(x))):
            with pytest.raises(bw.TraceError, match=r"test_host_calls.py:\d+: .*host_calls=False"):
                caller(X)
    assert (
        bw.function(lambda x: bw.callback(abs, bw.TensorSpec((), "float64"), -x[1]), host_calls=False)(X) == 1
    )


def test_a_refusal_names_the_library_of_a_ufunc():
    special = pytest.importorskip("scipy.special")
    with pytest.raises(bw.TraceError, match=r"`scipy.special.spence`"):
        bw.grad(lambda x: special.spence(x).sum())(np.ones(2))


def test_a_librarys_context_manager_is_a_host_call():
    fft = pytest.importorskip("scipy.fft")

    @bw.function
    def f(x):
        with fft.set_workers(2):
            inside = fft.get_workers()
        return inside, fft.get_workers()

    def printing(x):
        with np.printoptions(precision=2):
            print(x)

    assert f(X) == (2, 1)
    with pytest.raises(bw.TraceError, match=r"test_host_calls.py:\d+: `numpy.printoptions`"):
        bw.function(printing)(X)


@pytest.mark.peer
def test_a_helper_that_numba_compiles_is_named_as_such():
    numba = pytest.importorskip("numba")
    double = numba.njit(lambda x: 2 * x)
    with pytest.raises(
        bw.TraceError, match=r"(?s)Numba compiles .*Remove its `@njit`, or call its `.py_func`"
    ):
        bw.function(lambda x: np.sin(x) * np.sin(double(x)))(np.ones(2))
    assert bw.function(lambda x: double.py_func(x) + 1)(np.ones(2)).tolist() == [3, 3]
    whole = bw.function(double)
    whole.trace(np.ones(2))
    assert "Numba compiles it, so it is not traced" in whole.explain()


@pytest.mark.peer
def test_a_typed_list_of_numba_is_named_as_such():
    typed = pytest.importorskip("numba.typed")
    with pytest.raises(bw.TraceError, match=r"Pass `list\(items\)` for a `typed.List`"):
        bw.function(lambda x, items: x * items[0])(np.ones(2), typed.List([1.0]))
