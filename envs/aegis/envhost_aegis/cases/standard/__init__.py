"""Generates the cases of `easy`, `medium`, `hard` and `triage`."""
