"""Comprehensions and generator expressions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from branchwise.core import places
from branchwise.core.symbolic import Exit, Thunk
from branchwise.polyfills import dicts
from branchwise.trace.flow import branches
from branchwise.trace.objects import constructors, dict_methods, iterators, mappings, polyfilled, pulling
from branchwise.trace.objects.iterators import Stream
from branchwise.trace.state.tracer import Body, LoopOptions, Tracer

# A `for` clause: what gives its iterable (`None` for the first), what binds its targets, and its tests.
Clause: TypeAlias = tuple[Thunk | None, Callable[[object], None], Sequence[Thunk]]
# Makes new variables, and returns the clauses and what gives an element.
Scope: TypeAlias = Callable[[], tuple[Sequence[Clause], Thunk]]


def comprehension(trace: Tracer, kind: str, first: object, scope: Scope) -> object:
    block = functools.partial(places.run_block, trace)

    def push(body: Body, options: LoopOptions) -> Exit:
        clauses, element = scope()

        def from_clause(depth: int) -> Exit:
            if depth == len(clauses):
                return body(block(element))
            source, bind, tests = clauses[depth]

            def passing(remaining: Sequence[Thunk]) -> Exit:
                if not remaining:
                    return from_clause(depth + 1)
                test = trace.truth(block(remaining[0]))
                return branches.cond_exit(trace, test, lambda: passing(remaining[1:]), lambda: None)

            def visit(item: object) -> Exit:
                block(bind, item)
                return passing(tests)

            # A filtered list over a tensor comes from a run-time loop, and so has one slot.
            inner = options._replace(unrolls_short=not (tests and kind == "list"))
            one_pass = functools.partial(trace.loop_log.run_pass, visit)
            return trace.iterate(first if source is None else block(source), one_pass, inner)

        return from_clause(0)

    def pull() -> Iterator[object]:
        clauses, element = scope()

        def from_clause(depth: int) -> Iterator[object]:
            if depth == len(clauses):
                yield block(element)
                return
            source, bind, tests = clauses[depth]
            for item in pulling.pull(trace, first if source is None else block(source)):
                block(bind, item)
                if all(iterators.known(trace.truth(block(test)), "iterating step by step") for test in tests):
                    yield from from_clause(depth + 1)

        return from_clause(0)

    stream = Stream(trace, pull, push)
    if kind == "generator":
        return stream
    if kind == "list":
        return constructors.make_list(trace, stream)
    if kind == "set":
        return constructors.make_set(trace, stream)
    if polyfilled.is_wanted(trace):
        return trace.call(dicts.Dict, (stream,), {})
    result = dict_methods.from_pairs(trace, ())
    iterators.for_each(trace, stream, lambda pair: mappings.set_item(trace, result, *pair), can_roll=False)
    return result
