"""Parses Dockerfiles, and defines the names and values that they may contain."""
