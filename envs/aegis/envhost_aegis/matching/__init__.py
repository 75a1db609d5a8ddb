"""Compares names and birth dates across the different ways in which they are written."""
