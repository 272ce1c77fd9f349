"""Runs code that may crash, hang or print in a child process, where none of that matters."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import resource
import select
import signal
import threading
import warnings
from collections.abc import Callable
from typing import NoReturn, TypeVar

T = TypeVar("T")

_SECONDS = 10


def run(action: Callable[[], T]) -> T | None:
    """Return `action()`, or `None` if it fails in any way."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as answers:
        try:
            with warnings.catch_warnings(action="ignore"):  # Of forking beside threads. A deadlock times out.
                child = os.fork()
            if not child:
                _serve(action, writing)
        except OSError:
            return None
        finally:
            os.close(writing)
        try:
            waiting = select.poll()
            waiting.register(answers, select.POLLIN)
            answer: T | None = pickle.load(answers) if waiting.poll(_SECONDS * 1000) else None
            return answer
        except (EOFError, pickle.UnpicklingError):
            return None
        finally:
            with contextlib.suppress(ProcessLookupError, ChildProcessError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def _serve(action: Callable[[], object], pipe: int) -> NoReturn:
    def answer() -> None:
        with os.fdopen(pipe, "wb") as answers:
            answers.write(pickle.dumps(action()))

    try:
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(2 * _SECONDS)  # In case the parent is killed first.
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        # OpenMP would wait, on the thread that forked, for helpers that the child lacks.
        thread = threading.Thread(target=answer)
        thread.start()
        thread.join()
    finally:
        os._exit(0)
