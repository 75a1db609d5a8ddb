"""Parses nginx files, and defines the names and values that they may contain."""
