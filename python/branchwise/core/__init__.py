"""The stand-ins for arrays and numbers, and all else that a rule needs in order to emit ops."""

from branchwise.core import sites

sites.add_machinery(__file__)
