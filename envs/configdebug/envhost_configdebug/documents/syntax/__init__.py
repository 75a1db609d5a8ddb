"""Reads, edits and writes YAML and JSON text, and injects and repairs YAML syntax errors."""
