"""How each kind of Python object behaves while tracing: containers, text, iterators, host objects."""
