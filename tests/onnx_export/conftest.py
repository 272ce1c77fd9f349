import pytest

pytest.importorskip("onnxruntime")  # Python 3.15 has none.
