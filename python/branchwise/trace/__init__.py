"""The tracer: runs converted Python on symbolic values and emits a graph."""

from branchwise import loading

# What a function made of branches, loops and arithmetic can do without.
DEFERRED = (
    "caches",
    "catching",
    "comprehensions",
    "dataclass_calls",
    "generators",
    "identity",
    "mappings",
    "math_calls",
    "mutation",
    "progress_bars",
    "randomness",
    "sourceless",
    "spreading",
)
loading.defer(__name__, DEFERRED)
