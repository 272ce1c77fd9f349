"""The tracer: runs converted Python on stand-ins, and emits a graph."""

from branchwise.core import sites

sites.add_machinery(__file__)
