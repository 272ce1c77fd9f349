"""Typed host calls: the compiled leaves of numerical libraries, whose results a graph computes with."""
