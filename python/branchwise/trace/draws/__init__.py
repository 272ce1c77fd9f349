"""Draws that the engine makes from the user's own random generators. See `docs/internals/random.md`."""
