"""Runs the servers of third-party environments: containers for images, and processes for folders.

`launcher` decides which servers must run, and an `engine` runs them. `containers` is the engine for images, and the
only part of envhost's services that uses Docker. `folders` contains the engine for folders.
"""
