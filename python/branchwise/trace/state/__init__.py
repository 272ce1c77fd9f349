"""What a trace knows of the Python objects around it: guards, overlays, purity, and the `Tracer`."""
