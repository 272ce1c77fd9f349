"""Loads exported models into onnxruntime, and compares them with their graphs."""

import copy
import dataclasses

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as failures

import branchwise as bw

RUN_FAILURES = (failures.Fail, failures.InvalidArgument, failures.RuntimeException)


def load(contents):
    onnx.checker.check_model(contents, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(contents, options, providers=["CPUExecutionProvider"])


def export(graph, folder):
    bw.export_onnx(graph, folder / "model.onnx")
    return load((folder / "model.onnx").read_bytes())


def children(nest):
    if dataclasses.is_dataclass(nest):
        return vars(nest)
    if isinstance(nest, (tuple, list)):
        return dict(zip(getattr(nest, "_fields", range(len(nest))), nest, strict=True))
    return nest if isinstance(nest, dict) else None


def flatten(nest, name, sequences=()):
    """Map the name of each leaf to it. A list is one leaf for each name in `sequences` that it covers."""
    items = children(nest)
    if items is None:
        return {} if nest is None else {name: nest}
    if isinstance(nest, (tuple, list)):
        rows = [flatten(item, name) for item in nest]
        below = [each for each in sequences if each == name or each.startswith(f"{name}.")]
        is_empty = not rows and below
        if is_empty or (below and all(set(row) == set(below) for row in rows)):
            return {each: [row[each] for row in rows] for each in below}
    parts = [flatten(item, f"{name}.{key}", sequences) for key, item in items.items()]
    return {key: leaf for part in parts for key, leaf in part.items()}


def assert_close(got, want, tolerance=1):
    if isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_close(*pair, tolerance)
        return
    want = np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind == "f":
        margin = tolerance * (1e-5 if want.dtype == np.float32 else 1e-12)
        np.testing.assert_allclose(got, want, rtol=margin, atol=margin)
    else:
        np.testing.assert_array_equal(got, want)


def assert_agrees(session, graph, *args, tolerance=1):
    """The model gives what the graph gives, in its order, and fails where the graph raises."""
    given = {}
    for name, value in graph._by_name(args, {}).items():
        given |= flatten(value, name)
    feeds = {each.name: np.array(given[each.name], order="C") for each in session.get_inputs()}
    try:
        result = graph(*copy.deepcopy(args))
    except Exception:
        with pytest.raises(RUN_FAILURES):
            session.run(None, feeds)
        return
    outputs = session.get_outputs()
    got = dict(zip([each.name for each in outputs], session.run(None, feeds), strict=True))
    want = flatten(result, "output", [each.name for each in outputs if each.type.startswith("seq")])
    assert [name for name in got if name in want] == list(want)
    for each in outputs:
        if each.name not in want:
            assert len(got[each.name]) == 0
        elif each.shape and np.ndim(want[each.name]) == 0:  # A scalar that may be absent.
            assert_close(got[each.name], np.atleast_1d(want[each.name]), tolerance)
        else:
            assert_close(got[each.name], want[each.name], tolerance)
