"""Logging, warnings and progress bars show the run's values, from the user's line."""

import io
import logging
import re
import time
import warnings

import numpy as np
import pytest
import tqdm
import tqdm.auto

import branchwise as bw

X = np.arange(3.0)
log = logging.getLogger("test_reports")


def halve(x):
    for step in range(1000):
        if x.max() <= 1:
            break
        x = x / 2
        log.info("step %d: %.2f of %s", step, x.max(), x, extra={"step": step})
        note(f"{x[1]:.2f}")
    else:
        logging.error("never")
    try:
        if x[0] == 0:
            raise ZeroDivisionError("zero")
    except ZeroDivisionError:
        log.exception("caught")
    return x


def note(text):
    log.log(logging.WARNING, text, stacklevel=2)
    logging.LoggerAdapter(log, {}).warning(text, stacklevel=3)


def described(records):
    fields = "levelno pathname funcName lineno step".split()
    return [
        (each.getMessage(), repr((each.exc_info or "??")[1]), *(getattr(each, name, None) for name in fields))
        for each in records
    ]


def test_records_are_pythons(caplog):
    caplog.set_level(logging.INFO, log.name)
    seen = []
    for function in (halve, bw.function(halve)):
        caplog.clear()
        for x in (X, X * 3 + 1, X):
            function(x)
        seen.append(described(caplog.records))
    assert seen[0] and seen[1] == seen[0]


def test_a_logger_that_is_off_costs_no_call(caplog):
    def f(x):
        log.debug("%s", x)
        if log.isEnabledFor(logging.INFO):
            x = x + 1
        return x

    decorated = bw.function(f)
    for level, calls, added in [(logging.WARNING, 0, 0), (logging.DEBUG, 1, 1), (logging.INFO, 0, 1)] * 2:
        with caplog.at_level(level):  # Of the root, from which `log` inherits it.
            caplog.clear()
            assert decorated.trace(X).ops()["callback"] == calls
            assert (decorated(X)[0], len(caplog.records)) == (added, calls)
    assert decorated.trace_count == 3


def test_a_level_that_the_function_sets_takes_effect(caplog):
    @bw.function
    def f(x):
        log.setLevel(logging.DEBUG if x[0] > 0 else logging.ERROR)
        log.debug("shown")
        log.setLevel(logging.NOTSET)

    for x in (X, X + 1, X, X + 1):
        f(x)
    assert caplog.messages == ["shown"] * 2


def checked(x, level):
    if x[0] > 0:
        warnings.warn(f"large: {x[0]}", RuntimeWarning, stacklevel=level)


def outer(x, level):
    checked(x, level)


@pytest.mark.parametrize("level", [1, 2, 3])
@pytest.mark.parametrize("action", ["always", "default"])
def test_warnings_are_pythons(level, action):
    seen = []
    for function in (outer, bw.function(outer)):
        with warnings.catch_warnings(record=True) as issued:
            warnings.simplefilter(action)
            for x in (X, X + 1, X + 1, X + 2):
                function(x, level)
        seen.append([(str(each.message), each.category, each.filename, each.lineno) for each in issued])
    assert len(seen[0]) >= 2 and seen[1] == seen[0]


def test_filters_in_the_function_apply():
    @bw.function
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            try:
                checked(x, 1)
            except RuntimeWarning:
                return -x
        return x

    before = list(warnings.filters)
    assert [f(x)[1] for x in (X, X + 1, X)] == [1, -2, 1]
    assert warnings.filters == before


def test_a_warning_of_an_evaluated_function_waits_for_its_branch():
    @bw.function
    def f(x):
        if x[0] > 0:
            x = x + np.polynomial.polynomial.polyfit([0.0, 0.0], [1.0, 1.0], 1)[0]
        return x

    counts = []
    for x in (X, X + 1, X + 1):
        with warnings.catch_warnings(record=True) as issued:
            warnings.simplefilter("always")
            f(x)
        counts.append(len(issued))
    assert counts == [0, 1, 1]


def counted(x, screen):
    for _ in tqdm.trange(500, file=screen, desc="all"):
        x = x + 1
    bar = tqdm.auto.tqdm(x, file=screen, desc="some")
    for value in bar:
        bar.set_postfix(value=value)
        if value > 501:
            break
    with tqdm.tqdm(total=10, file=screen, desc="manual") as manual:
        while x[0] < 506:
            x = x + 2
            manual.update(2)
    with tqdm.tqdm(enumerate(x), file=screen, desc="unsized") as pairs:
        return [value * index for index, value in pairs]


def last_lines(screen):
    lines = [line.rpartition("\r")[2] for line in screen.getvalue().split("\n")]
    return [re.sub(r"\d\d:\d\d.*?(it/s|s/it)", "", line).strip() for line in lines]


def test_bars_end_as_pythons_do():
    decorated = bw.function(counted)
    screen = io.StringIO()
    for x in (X, X + 1):
        seen = []
        for function in (counted, decorated):
            screen.seek(0)
            screen.truncate()
            seen.append((function(x, screen), last_lines(screen)))
        assert "500/500" in seen[0][1][0] and seen[1] == seen[0]
    assert decorated.trace_count == 1
    assert decorated.trace(X, screen).ops()["while"] >= 3


def test_a_bar_from_outside_is_followed():
    bar = tqdm.tqdm(total=9, file=io.StringIO())

    @bw.function
    def f(x):
        for _ in x:
            bar.update()
        return bar.n

    assert ([f(X) for _ in range(3)], f.trace_count) == ([3, 6, 9], 1)


def reporting(x):
    start = time.perf_counter()
    for step in tqdm.trange(100, disable=True):
        x = x * 0.99
        if x[1] < 0.5:
            log.warning("step %d, after %.1f s", step, time.perf_counter() - start)
            warnings.warn("small", stacklevel=1)
    return x


@pytest.mark.filterwarnings("ignore:small")
def test_a_graph_is_saved_and_exported_without_its_reports(tmp_path, caplog):
    graph, expected = bw.function(reporting).trace(X), reporting(X)
    caplog.clear()
    bw.save(graph, tmp_path / "f.safetensors")
    loaded = bw.load(tmp_path / "f.safetensors")
    np.testing.assert_allclose(loaded(X), expected)
    assert not loaded.ops()["callback"] and not caplog.records
    bw.export_onnx(graph, tmp_path / "f.onnx")
    np.testing.assert_allclose(
        pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "f.onnx").run(None, {"x": X})[0],
        expected,
    )


def test_a_write_in_a_try_block_is_not_dropped_with_a_report(tmp_path):
    def record(x, at):
        count = time.perf_counter()
        log.warning("at %s", count)
        try:
            x[[at]] = count
        except IndexError:
            pass

    with pytest.raises(bw.TraceError, match="a saved graph cannot hold a host call"):
        bw.save(bw.function(record).trace(X, np.int64(0)), tmp_path / "f.safetensors")


def until_the_deadline(x):
    if time.time() > 0:
        raise TimeoutError
    return x


@pytest.mark.parametrize("f", [lambda x: x + time.time(), lambda x: time.sleep(0), until_the_deadline])
def test_a_graph_that_needs_its_host_calls_is_not_saved(f, tmp_path):
    with pytest.raises(bw.TraceError, match="a saved graph cannot hold a host call"):
        bw.save(bw.function(f).trace(X), tmp_path / "f.safetensors")
