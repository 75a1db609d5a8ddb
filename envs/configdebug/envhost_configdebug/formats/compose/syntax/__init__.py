"""Parses Compose files, and defines the names and values that they may contain."""
