"""Runs a test in a process of its own, so that it may fork, exit, crash or run out of memory."""

import functools
import os
import resource
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import pytest

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
# Sanitizers slow everything down, and reserve their heap before any cap applies.
unsanitized = pytest.mark.skipif("san" in os.environ.get("LD_PRELOAD", ""), reason="a sanitizer is loaded")


def run_python(*arguments, **variables):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **variables}
    command = [sys.executable, "-X", "faulthandler", "-W", "ignore::DeprecationWarning", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)


def run_script(source):
    """For a test that depends on the order of imports."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.py")
        path.write_text(source)
        return run_python(path)


def run_alone(function, *args, **variables):
    """Call a module's function in a new Python, with more environment variables. Arguments go by `repr`."""
    code = f"import {function.__module__} as tests; tests.{function.__name__}(*{args!r})"
    return run_python("-c", code, **variables)


def passes_alone(function, *args, **variables):
    """The same, where the process must end well and in silence. Returns what it printed."""
    done = run_alone(function, *args, **variables)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def in_child(action):
    """Fork, call `action` in the child, and return the child's exit code."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python and JAX warn of forking a process with threads.
        child = os.fork()
    if child == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(300)
            action()
            os._exit(0)
        except BaseException:
            os.write(2, traceback.format_exc().encode())
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def capped(*, seconds, megabytes):
    """Run a test in a forked child that may use only so much CPU time, and so much more memory."""

    def decorate(test):
        @functools.wraps(test)
        def run(*args, **kwargs):
            def limited():
                pages = int(Path("/proc/self/statm").read_text().split()[0])
                size = pages * resource.getpagesize() + (megabytes << 20)
                resource.setrlimit(resource.RLIMIT_AS, (size, size))
                resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
                test(*args, **kwargs)

            assert in_child(limited) == 0

        return linux_only(unsanitized(run))

    return decorate
