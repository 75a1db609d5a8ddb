"""Validates documents against a JSON Schema, and injects and repairs the faults that a schema detects."""
