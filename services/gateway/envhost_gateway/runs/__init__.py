"""Validates and compares runs. Workers play the runs, not the gateway."""
