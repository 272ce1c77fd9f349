"""The libraries load on first use. Each check needs a process in which nothing is loaded yet."""

import subprocess
import sys
import textwrap


def run(script, folder):
    path = folder / "script.py"
    start = "import math, sys\nimport numpy as np\nat_first = set(sys.modules)\nimport branchwise as bw\n"
    path.write_text(start + textwrap.dedent(script))
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr


def test_a_decorated_function_loads_no_library(tmp_path):
    script = """
        @bw.function
        def halve(x):
            while np.linalg.norm(x) > 1:
                x = x / 2
            return np.sort(x)

        assert halve(np.array([1.0, 0.5])).tolist() == [0.25, 0.5]
        libraries = "branchwise.layers branchwise.data branchwise.nn onnx safetensors scipy tqdm".split()
        slow = "branchwise.saving hashlib html importlib.resources json numpy.fft shutil".split()
        assert [name for name in libraries + slow if name in sys.modules.keys() - at_first] == []
    """
    run(script, tmp_path)


def test_a_graph_is_pickled_before_anything_is_saved(tmp_path):
    script = """
        import pickle

        graph = bw.function(lambda x: np.fft.fft(x).real).trace(np.ones(2))
        with open(__file__ + ".pickle", "wb") as file:
            pickle.dump(graph, file)
    """
    run(script, tmp_path)
    script = """
        import pickle

        with open(__file__ + ".pickle", "rb") as file:
            assert pickle.load(file)(np.ones(2)).tolist() == [2, 0]
        assert "branchwise.models" not in sys.modules
    """
    run(script, tmp_path)


def test_a_mock_is_not_taken_for_the_function_that_it_replaces(tmp_path):
    script = """
        from unittest import mock

        def f(x):
            return np.clip(x, 1, 2) + math.sqrt(x[0])

        x = np.array([3.0, 0.5])
        with mock.patch("numpy.clip", lambda x, *_: -x), mock.patch("math.sqrt", lambda x: 7.0):
            assert bw.function(f)(x).tolist() == [4, 6.5]
        np.testing.assert_allclose(bw.function(f)(x), f(x))
    """
    run(script, tmp_path)
