"""The steps that are more than a line, as generators over any iterable."""

from __future__ import annotations

import collections
import contextlib
import itertools
import queue
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

from branchwise.base import nests
from branchwise.data import extents

Item = TypeVar("Item")

# How long an abandoned iterator waits for a function that its thread is still in. The thread then ends alone.
_SECONDS_TO_FINISH = 5.0


@contextlib.contextmanager
def opened(source: Iterable[Item]) -> Iterator[Iterator[Item]]:
    """Start a pass, and end it on leaving: a traceback must not keep files and threads alive."""
    iterator = iter(source)
    try:
        yield iterator
    finally:
        if isinstance(iterator, Generator):
            iterator.close()


def sliced(source: Iterable[Item], start: int, stop: int | None, step: int = 1) -> Iterator[Item]:
    """Yield `source[start:stop:step]`."""
    with opened(source) as iterator:
        yield from itertools.islice(iterator, start, stop, step)


def groups(source: Iterable[Item], size: int, drop_remainder: bool) -> Iterator[list[Item]]:
    """Yield lists of consecutive elements."""
    with opened(source) as iterator:
        while group := list(itertools.islice(iterator, size)):
            if len(group) == size or not drop_remainder:
                yield group


def runs(source: Iterable[Item], length: int, shift: int, drop_remainder: bool) -> Iterator[list[Item]]:
    """Yield `source[start : start + length]`, for every `shift`th start."""
    with opened(source) as iterator:
        run = list(itertools.islice(iterator, length))
        while len(run) == length or (run and not drop_remainder):
            yield run
            skipped = max(shift - length, 0)
            run = run[shift:] + list(itertools.islice(iterator, skipped, shift))


def mapped_on_threads(
    source: Iterable[Item], function: Callable[[Item], object], count: int
) -> Iterator[object]:
    """Yield the function's results in order, while `count` threads make the next ones."""
    pending: collections.deque[Future[object]] = collections.deque()
    with opened(source) as iterator, ThreadPoolExecutor(count, "branchwise-map") as pool:
        for element in iterator:
            pending.append(pool.submit(function, element))
            if len(pending) == count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def zipped(sources: object) -> Iterator[object]:
    """Yield one element of each in a nest of datasets, until the shortest ends."""
    with contextlib.ExitStack() as stack:
        iterators = [stack.enter_context(opened(source)) for source in nests.flatten(sources)]
        for parts in zip(*iterators, strict=False):
            yield nests.pack(sources, parts)


def shuffled(source: Iterable[Item], buffer_size: int, random: np.random.Generator) -> Iterator[Item]:
    """Yield a random element of a buffer, and put the next one in its place."""
    with opened(source) as iterator:
        buffer = list(itertools.islice(iterator, buffer_size))
        for element in iterator:
            place = random.integers(buffer_size)
            yield buffer[place]
            buffer[place] = element
    for place in random.permutation(len(buffer)):
        yield buffer[place]


def repeated(source: Iterable[Item], times: int) -> Iterator[Item]:
    """Yield several passes. An empty pass ends an endless repetition."""
    for _ in itertools.count() if times == extents.INFINITE else range(times):
        is_empty = True
        for element in source:
            is_empty = False
            yield element
        if is_empty and times == extents.INFINITE:
            return


def counted(source: Iterable[Item], expected: int, claim: str) -> Iterator[Item]:
    """Yield the elements, and raise unless there are as many as promised."""
    seen = 0
    for element in source:
        if seen == expected:
            raise extents.mismatch(claim, expected, f"at least {seen + 1}")
        seen += 1
        yield element
    if seen != expected:
        raise extents.mismatch(claim, expected, seen)


class _Producer(threading.Thread, Generic[Item]):
    """Reads ahead. It queues each element in a tuple, and at last `None` or the exception."""

    def __init__(self, source: Iterable[Item], buffer_size: int) -> None:
        super().__init__(name="branchwise-prefetch", daemon=True)
        self.source = source
        self.ready: queue.SimpleQueue[tuple[Item] | BaseException | None] = queue.SimpleQueue()
        self.room = threading.Semaphore(buffer_size)
        self.is_wanted = True

    def run(self) -> None:
        try:
            with opened(self.source) as iterator:
                for element in iterator:
                    self.ready.put((element,))
                    self.room.acquire()
                    if not self.is_wanted:
                        break
        except BaseException as error:
            self.ready.put(error)
        else:
            self.ready.put(None)

    def stop(self) -> None:
        self.is_wanted = False
        self.room.release()
        # The garbage collector may run on this very thread, and at exit a daemon thread is frozen.
        if threading.current_thread() is not self and not sys.is_finalizing():
            self.join(_SECONDS_TO_FINISH)


def prefetched(source: Iterable[Item], buffer_size: int) -> Iterator[Item]:
    """Yield the elements, which a thread reads ahead."""
    producer = _Producer(source, buffer_size - 1)
    producer.start()
    try:
        while (message := producer.ready.get()) is not None:
            if isinstance(message, BaseException):
                raise message
            producer.room.release()
            yield message[0]
    finally:
        producer.stop()
