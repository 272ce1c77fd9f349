"""Puts the tracer together: the one place where its lower layers are tied to the upper ones."""

from branchwise.trace import array_handlers, handlers
from branchwise.trace.boundary import templates
from branchwise.trace.flow import op_errors
from branchwise.trace.interpreter import (
    assignment,
    attributes,
    calls,
    operators,
    runtime,
    statements,
    subscripts,
)
from branchwise.trace.objects import iteration
from branchwise.trace.state.tracer import Tracer
from branchwise.trace.stores import rosters

__all__ = ["Interpreter", "array_handlers", "handlers"]  # Importing the handlers registers them.


class Interpreter(Tracer):
    runtime = runtime
    call = calls.call
    get_attribute = attributes.get_attribute
    set_attribute = assignment.set_attribute
    get_item = subscripts.get_item
    set_item = subscripts.set_item
    enlist = rosters.enlist
    truth = operators.truth
    binary = operators.binary
    compare = operators.compare
    iterate = iteration.push
    check_as_branch = statements.check_as_branch
    attempt = op_errors.attempt
    call_later = templates.call_later
    raise_later = templates.raise_later
