"""Generates valid Dockerfiles, and the faults to inject into them."""
