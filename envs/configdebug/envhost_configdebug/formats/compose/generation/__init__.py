"""Generates valid Compose files, and the faults to inject into them."""
