"""Comprehensions and generator expressions."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from branchwise.core import places
from branchwise.polyfills import containers
from branchwise.trace.flow import branches
from branchwise.trace.objects import (
    constructors,
    dict_methods,
    iterators,
    mappings,
    polyfilled,
    pulling,
)
from branchwise.trace.objects.iterators import Stream
from branchwise.trace.state.tracer import Body, Tracer


def comprehension(trace: Tracer, kind: str, first: Any, scope: Any) -> Any:
    def block(function: Any, *args: Any) -> Any:
        return places.run_block(trace, function, *args)

    def push(body: Body, options: Any) -> Any:
        clauses, element = scope()

        def from_clause(depth: int) -> Any:
            if depth == len(clauses):
                return body(block(element))
            source, bind, tests = clauses[depth]

            def passing(remaining: Any) -> Any:
                if not remaining:
                    return from_clause(depth + 1)
                test = trace.truth(block(remaining[0]))
                return branches.cond(trace, test, lambda: passing(remaining[1:]), lambda: None)

            def visit(item: Any) -> Any:
                block(bind, item)
                return passing(tests)

            # A filtered list over a tensor comes from a run-time loop, and so has one slot.
            inner = options._replace(unrolls_short=not (tests and kind == "list"))
            one_pass = functools.partial(trace.loop_log.run_pass, visit)
            return trace.iterate(first if source is None else block(source), one_pass, inner)

        return from_clause(0)

    def pull() -> Iterator[Any]:
        clauses, element = scope()

        def from_clause(depth: int) -> Iterator[Any]:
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
        return trace.call(containers.Dict, (stream,), {})
    result = dict_methods.from_pairs(trace, ())
    iterators.for_each(trace, stream, lambda pair: mappings.set_item(trace, result, *pair), can_roll=False)
    return result
