"""The exceptions that branchwise adds."""

from branchwise._engine import AvoidableError, FeedError

__all__ = ["FeedError", "IntegerLimitError", "LeakedTensorError", "SignatureError", "TraceError"]


class TraceError(Exception):
    """A refusal: a graph could not do what Python would. The message gives the line and a way out."""


class SignatureError(TraceError):
    """The sides of a branch, or the passes of a loop, disagree on a value's nesting, dtype or rank."""


class IntegerLimitError(TraceError, OverflowError, AvoidableError):
    """A Python integer that is known only at run time outgrew 64 bits, where Python would have gone on."""


class PowerTypeError(TraceError, AvoidableError):
    """A power of Python numbers has another type than was traced, as `2 ** -1` and `(-8.0) ** 0.5` do."""


class LeakedTensorError(TraceError):
    """A tensor was used outside the branch, loop or trace that made it."""
