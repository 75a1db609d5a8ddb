"""Runs the servers of other people's environments: containers for images, and processes for folders.

`launcher` decides which servers must run, and an `engine` runs them. `containers` is the engine for images, and the
only part of the service that talks to Docker. `folders` has the other.
"""
