"""Generates cases. `standard` and `expert` contain the generators, and the other modules are shared by both."""
