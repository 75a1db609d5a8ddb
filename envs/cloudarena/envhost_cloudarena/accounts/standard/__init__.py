"""Generates the accounts of `easy`, `medium`, `hard` and `triage`."""
