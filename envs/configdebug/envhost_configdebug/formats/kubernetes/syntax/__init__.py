"""Parses manifests, and defines the names and values that they may contain."""
