"""Reads and repairs a file of any format, through the `Format` interface."""
