"""Objects as the arguments that make them: to copy a layer, and to keep a model in a file without code."""

from branchwise.base import public
from branchwise.configs import configurable

public.name_helpers(Arguments=configurable.Arguments)
