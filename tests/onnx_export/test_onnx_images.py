"""Convolution and pooling become ONNX's own ops where runtimes have those."""

import numpy as np
import onnx
import pytest
from onnx_support import assert_agrees, export
from windows import normal

import branchwise as bw
from branchwise import nn

KERNEL, SPREAD = normal(3, 2, 2, 6, dtype=np.float32) / 3, normal(2, 3, 4, 6, dtype=np.float32) / 3


def network(x):
    hidden = nn.max_pool(nn.conv(x, KERNEL, padding="same", dilation_rate=2), 3, 2, "same")
    spread = nn.conv_transpose(hidden, SPREAD, (3, 2), "same")
    return nn.average_pool(spread, 3, 2, "same"), nn.conv(x[:, 0], KERNEL[0], 4), nn.max_pool(x, 2)


@pytest.mark.parametrize("sizes", [(7, 8), (None, None)])
def test_a_network_exports(sizes, tmp_path):
    graph = bw.function(network).trace(bw.TensorSpec((None, *sizes, 4), np.float32))
    session = export(graph, tmp_path)
    ops = {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    assert {"Conv", "ConvTranspose", "MaxPool"} <= ops
    assert "MatMul" not in ops
    assert_agrees(session, graph, normal(2, sizes[0] or 4, sizes[1] or 5, 4, dtype=np.float32))


def test_max_pooling_keeps_what_is_not_finite(tmp_path):
    x = np.array([1, np.nan, np.nan, 2, -np.inf, -np.inf, np.inf, 0], np.float32).reshape(1, -1, 1)
    graph = bw.function(lambda x: nn.max_pool(x, 2)).trace(x)
    assert_agrees(export(graph, tmp_path), graph, x)
